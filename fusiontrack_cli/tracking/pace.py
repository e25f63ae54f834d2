"""How often the encoder runs: seldom while the boxes go where they were expected to, more often when they don't."""

import numpy as np

from fusiontrack_cli.tracking.report import KEY, SCORE, SEEN, XYXY, Report

SURPRISE = 0.048
"""The pace holds when a typical carried box misses by this many of its heights, at its worst edge."""
GAIN = 0.5
EARLY = 0.9
"""A frame this far into the interval is close enough."""


class Pace:
    """rate, top_rate: the fewest and the most observations a second; None for every frame, and for a fixed rate"""

    def __init__(self, rate: float | None, top_rate: float | None) -> None:
        self._longest = 1 / rate if rate else 0.0
        self._shortest = min(self._longest, 1 / top_rate) if top_rate else self._longest
        self.interval = self._shortest

    @property
    def fixed(self) -> bool:
        return self._shortest == self._longest

    def due(self, elapsed: float) -> bool:
        return elapsed >= EARLY * self.interval

    def learn(self, before: Report, now: Report) -> None:
        """Compare an observed frame with what the one before it led us to expect."""
        if self.fixed:
            return
        expected = before.carried(now.number, now.time).rows[before.rows[:, SEEN] > 0]
        found = now.rows[(now.rows[:, SEEN] > 0) & (now.rows[:, SCORE] > 0.6)]
        _, i, j = np.intersect1d(expected[:, KEY], found[:, KEY], assume_unique=True, return_indices=True)
        boxes = found[j, XYXY]
        misses = np.abs(boxes - expected[i, XYXY]).max(1) / (boxes[:, 3] - boxes[:, 1])
        surprise = float(np.median(misses)) if len(misses) else 2 * SURPRISE if len(found) else 0.0
        change = np.clip(SURPRISE / max(surprise, 1e-3), 0.25, 2) ** GAIN
        self.interval = float(np.clip(self.interval * change, self._shortest, self._longest))
