"""The pictures that belong to results which come out a few seconds after the tracker took them."""

from collections import deque
from collections.abc import Callable, Generator

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.frame import Frame

BUDGET = 400 * 2**20  # bytes


class Lookback:
    """Holds the frames while they fit in the budget, which spares a second decode. Past it, they are decoded again.

    reopen: gives the source's frames from a number on
    """

    def __init__(self, reopen: Callable[[int], Generator[Frame, None, None]]) -> None:
        self._reopen, self._bytes = reopen, 0
        self._held: deque[Frame] = deque()
        self._again: Generator[Frame, None, None] | None = None

    def keep(self, frame: Frame) -> Frame:
        if self._again is None:
            self._held.append(frame)
            self._bytes += frame.nbytes
            if self._bytes > BUDGET and len(self._held) > 1:
                self._again = self._reopen(self._held[0].number)
                self._held.clear()
        return frame

    def take(self, number: int) -> Frame:
        """Each kept frame is taken once, in order."""
        if self._again is None:
            frame = self._held.popleft()
            self._bytes -= frame.nbytes
            return frame
        for frame in self._again:
            if frame.number >= number:
                return frame
        raise InputError(f"Frame {number} could be read once but not again. Was the source changed during the run?")

    def close(self) -> None:
        if self._again is not None:
            self._again.close()
