"""Is one tracker better than another, or is the difference noise? A paired bootstrap over videos."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from fusiontrack_cli.evaluation.metrics import Scores, combine

RESAMPLES = 10_000
FEWEST_VIDEOS = 6  # of fewer, all go the same way by chance more often than one time in twenty


@dataclass(frozen=True)
class Comparison:
    """Differences are ours minus the other's. interval: 95%, for combined HOTA; None for a single video."""

    name: str
    others: dict[str, Scores]
    differences: dict[str, dict[str, float]]
    combined: dict[str, float]
    interval: tuple[float, float] | None

    @property
    def conclusion(self) -> str:
        difference = f"Combined HOTA differs by {self.combined['HOTA']:+.2f}"
        if self.interval is None:
            return f"{difference}. One video cannot tell a gain from noise."
        low, high = self.interval
        if low <= 0 <= high:
            meaning = "That includes zero, so the difference may be noise."
        elif len(self.others) < FEWEST_VIDEOS:
            meaning = f"With fewer than {FEWEST_VIDEOS} videos, it may still be noise."
        else:
            meaning = f"The {'gain' if low > 0 else 'loss'} is more than noise."
        return f"{difference}; 95% interval over {len(self.others)} videos: {low:+.2f} to {high:+.2f}. {meaning}"


def compare(ours: dict[str, Scores], others: dict[str, Scores], name: str) -> Comparison:
    """Both hold the same videos. `name` is what to call the other results."""
    differences = {video: _difference(ours[video], others[video]) for video in ours}
    combined = _difference(combine(ours.values()), combine(others.values()))
    interval = bootstrap_interval(list(ours.values()), [others[video] for video in ours]) if len(ours) > 1 else None
    return Comparison(name, others, differences, combined, interval)


def bootstrap_interval(ours: list[Scores], others: list[Scores]) -> tuple[float, float]:
    """Draw videos with replacement, the same for both sides, and combine their HOTA as TrackEval does.

    Plain percentiles are too narrow for a few videos, so they are widened to where Student's t would put them.
    """
    count = len(ours)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    low, high = np.quantile(weighted_hota(ours, weights) - weighted_hota(others, weights), [tail, 1 - tail])
    return round(float(low), 3), round(float(high), 3)


def weighted_hota(videos: list[Scores], weights: np.ndarray) -> np.ndarray:
    """Combined HOTA with each video counted so many times. weights: (draws, videos); returns (draws,)."""
    true, missed, false, association = (
        np.array([video.raw["HOTA"][key] for video in videos]) for key in ("HOTA_TP", "HOTA_FN", "HOTA_FP", "AssA")
    )
    return 100 * np.sqrt(weights @ (association * true) / np.maximum(1, weights @ (true + missed + false))).mean(axis=1)


def _difference(ours: Scores, other: Scores) -> dict[str, float]:
    theirs = other.summary()
    return {key: round(value - theirs[key], 3) for key, value in ours.summary().items()}
