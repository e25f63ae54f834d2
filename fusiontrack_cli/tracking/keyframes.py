"""Which frames the encoder sees: few while the boxes go where they were expected to, more when they don't."""

import math

import numpy as np
import torch

from fusiontrack_cli.model.config import TrackingConfig
from fusiontrack_cli.tracking.report import Report

SURPRISE = 0.048
"""The rate holds when a typical carried box misses by this many of its heights, at its worst edge."""
SMOOTHED_SURPRISE = 0.09
"""The same where the smoother will draw the boxes between two keyframes."""
SMOOTHED_GAP, LATE = 0.3, 1.2
"""It is trusted to for so many seconds, or for so many times the longest interval if that is more."""
GAIN = 0.5
LAG = 4
"""What a keyframe shows sets the interval before the LAGth after it, so that many can be in the encoder at once."""
EARLY = 0.9
"""A frame this far into the interval is close enough."""
SPARSEST = 2.0
"""Seconds. Boxes that come more seldom are not carried through the frames between them."""


class KeyframeScheduler:
    """rate, top_rate: the fewest and the most keyframes a second; None for every frame, and for a fixed rate

    intervals: the seconds before each of the next LAG keyframes
    missing:   for each of those, whether a track was lost when its interval was set
    """

    def __init__(self, rate: float | None, top_rate: float | None) -> None:
        self._longest = 1 / rate if rate else 0.0
        self._shortest = min(self._longest, 1 / top_rate) if top_rate else self._longest
        self.intervals = [self._shortest] * LAG
        self.missing = [False] * LAG

    @staticmethod
    def on(device: torch.device, config: TrackingConfig) -> "KeyframeScheduler":
        """A GPU keeps to the top rate: it encodes dozens of frames before it knows how the first turned out."""
        if device.type == "cuda":
            return KeyframeScheduler(config.top_rate or config.rate, None)
        return KeyframeScheduler(config.rate, config.top_rate)

    def due(self, elapsed: float, ahead: int = 0) -> bool:
        """Whether a frame so many seconds after the last keyframe is the next. ahead: keyframes not yet learnt from"""
        return elapsed >= EARLY * self.intervals[ahead]

    def learn(self, before: Report, now: Report, online: bool) -> None:
        """Compare a keyframe with what the one before it led us to expect."""
        self.missing = [*self.missing[1:], not now.rows.matched.all()]
        if self._shortest == self._longest:
            return
        expected = before.carried(now.number, now.time).rows[before.rows.matched]
        found = now.rows[now.rows.matched & (now.rows.scores > 0.6)]
        _, i, j = np.intersect1d(expected.uids, found.uids, assume_unique=True, return_indices=True)
        boxes = found.xyxy[j]
        misses = np.abs(boxes - expected.xyxy[i]).max(1) / (boxes[:, 3] - boxes[:, 1])
        is_bridged = not online and now.time - before.time <= max(SMOOTHED_GAP, LATE * self._longest)
        tolerated = SMOOTHED_SURPRISE if is_bridged else SURPRISE
        surprise = float(np.median(misses)) if len(misses) else 2 * tolerated if len(found) else 0.0
        wanted = self.intervals[0] * np.clip(tolerated / max(surprise, 1e-3), 0.25, 2)
        interval = self.intervals[-1] ** (1 - GAIN) * wanted**GAIN
        self.intervals = [*self.intervals[1:], float(np.clip(interval, self._shortest, self._longest))]


class Cadence:
    """When given boxes come. If a detector ran on every nth frame only, the frames between are no keyframes.

    times: of the last keyframes that had boxes, the latest first
    """

    def __init__(self) -> None:
        self.times = np.full(3, -np.inf)

    def note(self, time: float) -> None:
        self.times = np.array([time, *self.times[:-1]])

    def is_between(self, time: float) -> bool:
        """Whether boxes have come at a steady interval, which is not yet over."""
        latest, before, first = self.times.tolist()
        return math.isclose(latest - before, before - first, rel_tol=0.25) and (
            time - latest < 0.98 * min(latest - before, before - first) <= SPARSEST
        )
