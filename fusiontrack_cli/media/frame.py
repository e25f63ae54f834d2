"""What every source yields: numbered, timed frames whose pixels are converted only when asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

Size = tuple[int, int]  # width, height


@dataclass
class Frame(ABC):
    """One picture. `number` counts from 1, `time` is in seconds, and `size` is the one that a player shows."""

    number: int
    time: float
    size: Size

    @abstractmethod
    def rgb(self, size: Size | None = None) -> np.ndarray:
        """The upright picture as (height, width, 3) uint8, scaled to `size` with anti-aliasing."""


class Source(ABC):
    """A video, a folder of images or a live input. `length` is an estimate of the frame count, if there is one."""

    name: str
    size: Size
    fps: float
    length: int | None = None
    live: bool = False

    @abstractmethod
    def frames(self, first: int = 1) -> Iterator[Frame]:
        """The frames from number `first` on."""

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()
