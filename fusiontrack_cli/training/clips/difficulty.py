"""Which pictures are drawn more often (FusionTrack, section 4.1.2)."""

from typing import Literal

import numpy as np

from fusiontrack_cli.training.clips.clip import shared_area

Sampling = Literal["balanced", "uniform", "difficulty"]
"""`balanced` keeps long videos and lone figures from crowding out the rest; `uniform` draws every picture alike."""


def difficulty(xyxy: np.ndarray) -> float:
    """A picture's weight, which grows with its number of objects (n, 4) and with the largest IoU among them."""
    shared, area = shared_area(xyxy[:, None], xyxy), shared_area(xyxy, xyxy)
    overlap = np.triu(shared / (area[:, None] + area - shared).clip(1e-6), 1).max(initial=0)
    return float(np.sqrt(max(1, len(xyxy))) * (1 + 2 * overlap))


def draw(rng: np.random.Generator, cumulative: np.ndarray) -> int:
    """An index, by the running sum of the weights as shares of their total."""
    return min(int(np.searchsorted(cumulative, rng.random())), len(cumulative) - 1)
