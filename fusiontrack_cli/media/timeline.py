"""Numbers and times for a video's frames, which hold even when some frames are skipped or can't be decoded."""

import heapq
import math

JUMP = 10.0  # seconds: in a broadcast stream, a longer gap is a new clock and not a pause
REORDER = 32  # packets: more than any codec stores a frame ahead of its turn


class Timeline:
    """Counts packets, not decoded pictures: a packet whose picture never comes still takes its number.

    Stamps are a container's timestamps in seconds. Times count from the first frame, and always rise.

    period:        the usual seconds between two frames
    one_to_one:    each packet is a frame. Elsewhere a packet may be a second field, or a picture that is never shown.
    discontinuous: a broadcast stream. Its clock may jump, and it loses packets without a trace, so for as long as
                   its rate is steady, a gap in time is taken for lost frames.
    """

    def __init__(self, period: float, one_to_one: bool, discontinuous: bool) -> None:
        self.period, self.one_to_one, self.discontinuous = period, one_to_one, discontinuous
        self.number, self.time = 0, 0.0
        self.stamp: float | None = None
        self._offset, self._steady = 0.0, discontinuous
        self._pending: list[float] = []
        self._failed: set[float] = set()
        self._tears: list[float] = []

    @property
    def origin(self) -> float:
        """The stamp of time 0."""
        return -self._offset

    def expect(self, stamp: float) -> None:
        """A packet was read."""
        heapq.heappush(self._pending, stamp)

    def fail(self, stamp: float) -> None:
        """The decoder refused a packet."""
        self._failed.add(stamp)

    def tear(self, stamp: float) -> None:
        """The container lost data before this packet, so near it only time can tell how many frames are gone."""
        self._tears = [*self._tears[-REORDER:], stamp]

    def skip(self) -> None:
        """The packet that was just read will not be decoded."""
        if len(self._pending) > REORDER:
            self._advance(heapq.heappop(self._pending))

    def show(self, stamp: float | None) -> None:
        """Move to a decoded picture. Without a stamp of its own, it takes the earliest one that is left."""
        if stamp is None:
            stamp = min(set(self._pending) - self._failed, default=(self.stamp or 0) + self.period)
        while self._pending and self._pending[0] <= stamp:
            lost = heapq.heappop(self._pending)
            if lost < stamp and self._was_frame(lost, stamp):
                self._advance(lost)
            self._failed.discard(lost)
        self._advance(stamp)

    def _was_frame(self, lost: float, shown: float) -> bool:
        if self.stamp is not None and lost <= self.stamp:
            return False
        before = math.inf if self.stamp is None else lost - self.stamp
        return self.one_to_one or lost in self._failed or min(before, shown - lost) > 0.75 * self.period

    def _advance(self, stamp: float) -> None:
        steps, gap = 1, stamp - (self.stamp or 0)
        if self.stamp is None:
            self._offset = -stamp
        elif gap <= 0 or (self.discontinuous and gap > JUMP):
            self._offset = self.time + self.period - stamp
        else:
            self._steady &= abs(math.remainder(gap, self.period)) < 0.05 * self.period
            if self._steady or any(abs(stamp - tear) < 8 * self.period for tear in self._tears):
                steps = max(1, round(gap / self.period))
        self.number, self.time, self.stamp = self.number + steps, stamp + self._offset, stamp
