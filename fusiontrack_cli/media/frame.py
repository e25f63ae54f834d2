"""What every source yields: numbered, timed frames whose pixels are converted only when asked for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import av
import numpy as np

from fusiontrack_cli.errors import InputError

Size = tuple[int, int]  # width, height
DEFAULT_FPS = 30.0
MAX_SIDE, MAX_PIXELS = 16_384, 8192 * 8192
TOO_LARGE = f"over the limit of {MAX_SIDE:,} pixels a side and {MAX_PIXELS / 1e6:.0f} megapixels. Scale it down."
TIME_ROUNDING = 1e-6  # seconds


def check_size(size: Size, label: object) -> None:
    if max(size) > MAX_SIDE or size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"{label}: the picture is {size[0]}×{size[1]}, {TOO_LARGE}")


def even(size: Size) -> Size:
    """The nearest size that 4:2:0 video can have."""
    return size[0] + size[0] % 2, size[1] + size[1] % 2


@dataclass
class Frame(ABC):
    """One picture. `number` counts from 1, `time` is in seconds, and `size` is the one that a player shows."""

    number: int
    time: float
    size: Size

    @abstractmethod
    def rgb(self, size: Size | None = None) -> np.ndarray:
        """The upright picture as a new (height, width, 3) uint8 array, scaled to `size` with anti-aliasing."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that it holds."""

    def yuv(self, spare: av.VideoFrame | None = None) -> av.VideoFrame:
        """The upright picture as a yuv420p frame of even size, to draw on and encode.

        spare: an earlier result of the same size, which may be overwritten. Fresh memory costs more than the copy.
        """
        return to_yuv(self.rgb(even(self.size)))


def to_yuv(rgb: np.ndarray) -> av.VideoFrame:
    """(height, width, 3) uint8 as BT.709 video. An odd side is stretched by a pixel."""
    picture = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(rgb), format="rgb24")
    size = even((picture.width, picture.height))
    return picture.reformat(*size, "yuv420p", dst_colorspace="itu709", dst_color_range="MPEG", threads=1)


def planes(picture: av.VideoFrame) -> list[np.ndarray]:
    """Views of a yuv420p frame's Y, U and V, each (height, width) uint8."""
    return [np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in picture.planes]  # type: ignore[call-overload]


@dataclass(frozen=True)
class Span:
    """The frames from number `first` on whose times are at least `start` and less than `end`."""

    first: int = 1
    start: float = 0.0
    end: float = math.inf

    def is_before(self, number: int, time: float) -> bool:
        return number < self.first or time < self.start - TIME_ROUNDING

    def is_after(self, time: float) -> bool:
        return time >= self.end - TIME_ROUNDING

    def at_steady_rate(self, length: int, fps: float) -> Iterator[tuple[int, float]]:
        """The number and the time of each that is among `length` evenly spaced frames."""
        for number in range(max(1, self.first), length + 1):
            if self.is_after(time := (number - 1) / fps):
                return
            if not self.is_before(number, time):
                yield number, time


class Source(ABC):
    """A video, a folder of images or a live input.

    length:   an estimate of the number of frames, if there is one
    warnings: what reading has met so far, such as damaged frames or an early end
    """

    def __init__(self, name: str, size: Size, fps: float, length: int | None = None, live: bool = False) -> None:
        self.name, self.size, self.fps, self.length, self.live = name, size, fps, length, live
        self.warnings: dict[str, str] = {}

    @abstractmethod
    def frames(self, first: int = 1, start: float = 0.0, end: float = math.inf) -> Generator[Frame, None, None]:
        """The frames of that `Span`. A frame that can't be read is left out, and keeps its number."""

    def __iter__(self) -> Generator[Frame, None, None]:
        return self.frames()
