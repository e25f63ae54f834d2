"""The kinds of frame that a tracker takes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch.nn import functional as F

from fusiontrack_cli.errors import InputError

STRIDE = 32


@dataclass(frozen=True)
class Tick:
    """A frame without pixels: its number, from 1, and its time in seconds."""

    number: int
    time: float

    def next(self, fps: float) -> "Tick":
        """The first frame, after one at minus infinity, is at 0 seconds."""
        return Tick(self.number + 1, max(0.0, self.time + 1 / fps))


@runtime_checkable
class Picture(Protocol):
    """A frame with pixels, as `media` gives them. size: its width and height."""

    number: int
    time: float
    size: tuple[int, int]

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray: ...


class ArrayPicture:
    """A frame from a (height, width, 3) uint8 RGB array."""

    def __init__(self, number: int, time: float, pixels: np.ndarray) -> None:
        pixels = np.asarray(pixels)
        if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype != np.uint8 or not pixels.size:
            raise InputError(f"The frame is {pixels.dtype} of shape {pixels.shape}. Give (height, width, 3) uint8 RGB.")
        self.number, self.time, self.size, self._pixels = number, time, (pixels.shape[1], pixels.shape[0]), pixels

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        planes = torch.from_numpy(np.require(self._pixels, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
        scaled = F.interpolate(planes, (size or self.size)[::-1], mode="bilinear", antialias=True)
        return scaled[0].permute(1, 2, 0).contiguous().numpy()


def numbered(frames: Iterable[Any], last: Tick, fps: float) -> Iterator[tuple[Any, Picture | Tick]]:
    """Each frame as it came, and with a number and a time. A plain array comes 1 / fps after the frame before it."""
    for frame in frames:
        if isinstance(frame, Tick | Picture):
            last = Tick(frame.number, frame.time)
            yield frame, frame
        else:
            last = last.next(fps)
            yield frame, ArrayPicture(last.number, last.time, frame)


def input_size(picture: tuple[int, int], size: int) -> tuple[int, int]:
    """The encoder's width and height: the picture's shape, with the area of a 16:9 picture that is `size` wide."""
    scale = size * math.sqrt(9 / 16 / (picture[0] * picture[1]))
    width, height = (max(2 * STRIDE, min(4 * size, side * scale)) for side in picture)
    return round(width / STRIDE) * STRIDE, round(height / STRIDE) * STRIDE
