"""The first half of tracking: from a frame to its objects and its camera motion, before any track is looked at."""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Detections, Observation
from fusiontrack_cli.tracking.camera import Glance, at_rest, camera_motion

STRIDE = 32


@dataclass(frozen=True)
class Tick:
    """A frame without pixels: its number, from 1, and its time in seconds."""

    number: int
    time: float


@runtime_checkable
class Picture(Protocol):
    """A frame with pixels, as `media` gives them. size: its width and height."""

    number: int
    time: float
    size: tuple[int, int]

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray: ...


@dataclass
class ArrayPicture:
    """pixels: (height, width, 3) uint8 RGB"""

    number: int
    time: float
    size: tuple[int, int]
    pixels: np.ndarray

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        return np.array(
            Image.fromarray(self.pixels).resize(size or self.size, Image.Resampling.BILINEAR, reducing_gap=2)
        )


@dataclass(frozen=True)
class Observed:
    """A frame after the encoder. One that the encoder skipped has no observation."""

    number: int
    time: float
    observation: Observation | None


def input_size(picture: tuple[int, int], size: int) -> tuple[int, int]:
    """The encoder's width and height: the picture's shape, with the area of a 16:9 picture that is `size` wide."""
    scale = size * math.sqrt(9 / 16 / (picture[0] * picture[1]))
    width, height = (min(4 * size, max(2 * STRIDE, side * scale)) for side in picture)
    return round(width / STRIDE) * STRIDE, round(height / STRIDE) * STRIDE


def observe(
    model: FusionTrack,
    images: Tensor | None,
    size: Tensor,
    given: Detections | None,
    elapsed: Tensor,
    before: Glance | None,
) -> tuple[Observation, Glance | None]:
    """Observe consecutive frames of one video as a batch.

    images: (frames, height, width, 3) uint8, or None to track boxes alone
    size:   (frames, 2), the source's width and height
    given:  another detector's boxes, in place of ours
    before: the glance at the frame before the first
    returns: the observation, and the glance at the last frame
    """
    features = None
    if given is not None:
        objects = model.decoder.adopt(given)
    elif images is not None:
        features = model.encoder(images, size)
        objects = model.detect(features).objects
    else:
        raise ValueError("tracking needs a frame, detections, or both")

    camera, cut = at_rest(len(size), size.device), torch.zeros_like(elapsed, dtype=torch.bool)
    if images is not None:
        objects = objects.replace(signatures=model.describe(images, size, objects.xyxy, features))
        if model.config.camera_motion:
            with torch.autocast(size.device.type, enabled=False):
                now = Glance.of(images, size, objects)
                earlier = (before or now).map(lambda first, rest: torch.cat([first[:1], rest[:-1]]), now)
                camera, cut = camera_motion(earlier, now, size)
            before = now.map(lambda tensor: tensor[-1:])
    return Observation(objects, features, size, elapsed, camera, cut), before
