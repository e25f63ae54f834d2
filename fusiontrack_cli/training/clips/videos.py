"""Clips cut from labelled video, real or generated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.scenes import Scene
from fusiontrack_cli.training.clips.augment import View, draw_windows, finished, framed, occluded
from fusiontrack_cli.training.clips.clip import ClipShape, PixelClip, draw_frames, log_uniform


@dataclass(frozen=True)
class Footage:
    """A stretch of video in which every frame is labelled."""

    picture: Callable[[int], Image.Image]
    span: range
    fps: float
    targets: Boxes
    ignored: Boxes


@dataclass(frozen=True)
class VideoClips:
    footage: Sequence[Footage]

    def clip(self, rng: np.random.Generator, shape: ClipShape) -> PixelClip:
        # The square root keeps one long video from drowning out the other scenes.
        weights = np.sqrt([len(footage.span) / footage.fps for footage in self.footage])
        footage = self.footage[rng.choice(len(weights), p=weights / weights.sum())]
        numbers, interval = draw_frames(rng, footage.span, footage.fps, shape)

        def view(frame: int) -> View:
            number = int(numbers[frame])
            return View(footage.picture(number), footage.targets.at(number), footage.ignored.at(number))

        return _filmed(rng, view, shape, interval)


class SceneClips:
    """Generated figures, so that the model also finds those of `fusiontrack sample`. Its seeds are never drawn."""

    def clip(self, rng: np.random.Generator, shape: ClipShape) -> PixelClip:
        scene = Scene(int(rng.integers(1 << 20, 1 << 30)))
        start, interval = rng.uniform(0, 20), shape.draw_interval(rng)

        def view(frame: int) -> View:
            pixels, targets = scene.frame(start + frame * interval)
            return View(Image.fromarray(pixels), targets, Boxes.of())

        return _filmed(rng, view, shape, interval)


def _filmed(rng: np.random.Generator, view: Callable[[int], View], shape: ClipShape, interval: float) -> PixelClip:
    """Film the source again, through a camera of our own."""
    times, middle = interval * np.arange(shape.frames), shape.frames // 2
    key = view(middle)
    fitting = np.sqrt(np.prod(shape.size) / np.prod(key.picture.size))
    zoom = fitting * (log_uniform(rng, 0.9, 1.7) if rng.random() < 0.7 else log_uniform(rng, 1.7, 3.5))
    windows = draw_windows(rng, times, key, shape.size, zoom, moving=not shape.coherent or rng.random() < 0.4)
    views = (framed(key if i == middle else view(i), window, shape.size, True) for i, window in enumerate(windows))
    return finished(
        rng, occluded(rng, views, shape.size, times) if rng.random() < 0.4 else views, shape, interval, True
    )
