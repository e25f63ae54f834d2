"""Generated, labelled street scenes: figures that walk, cross, and hide behind things and each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.synthetic.figures import Figure, Shape, ellipse
from fusiontrack_cli.data.synthetic.scenery import backdrop, grain, obstacle

OVERSAMPLING = 2
MARGIN = 0.2  # beyond the picture's sides, in picture heights: where figures start and end their walk


@dataclass(frozen=True)
class _Placed:
    """Something on the ground, in the picture's pixels. id: 0 for scenery."""

    id: int
    foot: tuple[float, float]
    height: float
    shapes: list[Shape]


class Scene:
    """An endless scene from a fixed camera. A frame depends on the seed and the time alone.

    Each of `walkers` figures crosses the picture, and is then replaced by a new one with a new ID.
    """

    def __init__(self, seed: int, size: tuple[int, int] = (640, 360), walkers: int | None = None) -> None:
        self.seed, self.size = seed, size
        rng = np.random.default_rng([seed, 0])
        width, height = size
        self._horizon = rng.uniform(0.12, 0.32) * height
        self._scale = rng.uniform(0.38, 0.52) * min(height, 1.2 * width) / (height - self._horizon)
        self._depths = (self._horizon + 0.45 * (height - self._horizon), 0.98 * height)
        self._path = width + 2 * MARGIN * height
        count = rng.integers(5, 10)
        speeds = rng.uniform(0.55, 0.95, walkers or count) * self._height_at(sum(self._depths) / 2)
        self._periods = self._path / speeds
        self._starts = rng.random(len(speeds))
        self._obstacles = [
            self._place(0, obstacle(rng), (place + rng.uniform(-0.08, 0.08)) * width, rng.uniform(*self._depths))
            for place in ((0.5,), (0.3, 0.7))[rng.integers(2)]
        ]

    def frame(self, time: float, number: int = 1) -> tuple[np.ndarray, Boxes]:
        """The picture, (height, width, 3) uint8 RGB, and its labels, filed under frame `number`."""
        placed = self._placed(time)
        return self._draw(placed), self._label(placed, number)

    def draw(self, time: float) -> np.ndarray:
        return self._draw(self._placed(time))

    def boxes(self, time: float, number: int = 1) -> Boxes:
        """Whole-body boxes of the figures whose middle is in the picture, hidden ones too, with their visibility."""
        return self._label(self._placed(time), number)

    def _height_at(self, y: float) -> float:
        return self._scale * (y - self._horizon)

    def _place(self, id_: int, shapes: list[Shape], x: float, y: float, stature: float = 1, facing: int = 1) -> _Placed:
        height = stature * self._height_at(y)
        scale, foot = np.array([facing * height, height]), np.array([x, y])
        return _Placed(id_, (x, y), height, [(points * scale + foot, colour) for points, colour in shapes])

    def _walker(self, index: int, time: float) -> _Placed:
        lap, progress = divmod(time / self._periods[index] + self._starts[index], 1)
        rng = np.random.default_rng([self.seed, 1, index, int(lap)])
        figure, facing, stature = Figure.random(rng), int(rng.choice([-1, 1])), rng.uniform(0.88, 1.08)
        first, last = rng.uniform(*self._depths, 2)
        walked = progress + rng.uniform(-0.03, 0.03) * np.sin(4 * np.pi * progress)
        x = self.size[0] / 2 + facing * (walked - 0.5) * self._path
        phase = 2 * np.pi * walked * self._path / (0.8 * self._height_at((first + last) / 2))
        id_ = int(lap) * len(self._periods) + index + 1
        return self._place(id_, figure.pose(phase), x, first + (last - first) * walked, stature, facing)

    def _placed(self, time: float) -> list[_Placed]:
        """Far to near."""
        walkers = [self._walker(index, time) for index in range(len(self._periods))]
        return sorted([*self._obstacles, *walkers], key=lambda thing: thing.foot[1])

    @cached_property
    def _background(self) -> tuple[Image.Image, np.ndarray]:
        rng = np.random.default_rng([self.seed, 2])
        size = (OVERSAMPLING * self.size[0], OVERSAMPLING * self.size[1])
        wall = self._horizon + 0.36 * (self.size[1] - self._horizon)
        return backdrop(rng, size, OVERSAMPLING * self._horizon, OVERSAMPLING * wall), grain(rng, self.size)

    def _draw(self, placed: list[_Placed]) -> np.ndarray:
        background, gain = self._background
        picture = background.copy()
        shadows, solids = ImageDraw.Draw(picture, "RGBA"), ImageDraw.Draw(picture)
        for thing in placed:
            shadow = ellipse(*thing.foot, 0.24 * thing.height, 0.035 * thing.height)
            shadows.polygon((OVERSAMPLING * shadow).ravel().tolist(), (0, 0, 0, 60))
        for points, colour in (shape for thing in placed for shape in thing.shapes):
            solids.polygon((OVERSAMPLING * points).ravel().tolist(), colour)
        return np.minimum(np.asarray(picture.reduce(OVERSAMPLING)) * gain, 255).astype(np.uint8)

    def _label(self, placed: list[_Placed], number: int) -> Boxes:
        owners = Image.new("I", self.size)
        draw = ImageDraw.Draw(owners)
        for thing in placed:
            for points, _ in thing.shapes:
                draw.polygon(points.astype(int).ravel().tolist(), thing.id)
        rows = []
        for thing in sorted(placed, key=lambda thing: thing.id):
            if thing.id and 0 <= thing.foot[0] <= self.size[0]:
                points = np.vstack([points for points, _ in thing.shapes])
                xyxy = np.concatenate([points.min(axis=0), points.max(axis=0)])
                rows.append(Boxes.of(number, thing.id, xyxy, visibility=_visibility(thing, xyxy, owners)))
        return Boxes.concatenate(rows)


def _visibility(thing: _Placed, xyxy: np.ndarray, owners: Image.Image) -> float:
    """The figure's pixels in the finished picture, over its pixels when drawn alone."""
    left, top, right, bottom = (xyxy.astype(int) + np.array([0, 0, 1, 1])).tolist()
    alone = Image.new("L", (right - left, bottom - top))
    draw = ImageDraw.Draw(alone)
    for points, _ in thing.shapes:
        draw.polygon((points.astype(int) - (left, top)).ravel().tolist(), 1)
    seen = int((np.asarray(owners.crop((left, top, right, bottom))) == thing.id).sum())
    return min(1, seen / alone.histogram()[1])
