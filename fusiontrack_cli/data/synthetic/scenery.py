"""The fixed parts of a generated scene: the street behind the figures, and things to hide behind."""

import numpy as np
from PIL import Image, ImageDraw

from fusiontrack_cli.data.synthetic.figures import Shape, ellipse, random_colour, shade


def backdrop(rng: np.random.Generator, size: tuple[int, int], horizon: float, wall: float) -> Image.Image:
    """Sky, a row of buildings standing at y = `wall`, and paving that converges on y = `horizon`; all in pixels."""
    width, height = size
    picture = Image.new("RGB", size, random_colour(rng, (0.05, 0.45), (0.6, 1), (0.52, 0.62)))
    draw = ImageDraw.Draw(picture)
    left = -rng.uniform(0, 0.1) * height
    while left < width:
        right, top = left + rng.uniform(0.25, 0.7) * height, rng.uniform(-0.4, 0.45) * wall
        _building(draw, rng, (left, top, right, wall))
        left = right
    grass = rng.random() < 0.2
    ground = random_colour(rng, (0.3, 0.55) if grass else (0, 0.22), (0.35, 0.75), (0.2, 0.33) if grass else (0, 0.2))
    draw.rectangle((0, wall, width, height), ground)
    if not grass:
        joint, tile, centre = shade(ground, rng.uniform(0.75, 0.92)), rng.uniform(0.15, 0.4), rng.uniform(0, width)
        near = (wall - horizon) / (height - horizon)
        for x in np.arange(-4 * width, 4 * width, tile * height):
            draw.line((centre + x * near, wall, centre + x, height), joint, 2)
        for y in horizon + (height - horizon) / np.arange(1, 1 / near, tile):
            draw.line((0, y, width, y), joint, 2)
    return picture


def grain(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Uneven light and surface texture, as a gain for each pixel: (height, width, 1) float32 around 1."""
    gain = np.ones(size[::-1], np.float32)
    for cell, strength in ((160, 0.07), (30, 0.03), (6, 0.02), (2, 0.025)):
        noise = rng.standard_normal((size[1] // cell + 2, size[0] // cell + 2), np.float32)
        gain += strength * np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC))
    return gain[..., None]


def obstacle(rng: np.random.Generator) -> list[Shape]:
    """A kiosk, a pillar, a tree or a hedge, standing at the origin, in body heights."""
    kind = rng.choice(["kiosk", "pillar", "tree", "hedge"])
    stone = random_colour(rng, (0.05, 0.4), (0.4, 0.85))
    if kind == "kiosk":
        half, poster = rng.uniform(0.26, 0.4), random_colour(rng, (0.2, 0.6), (0.7, 1))
        shapes = [
            (_box(-half, -1.15, half, 0), shade(stone, 0.7)),
            (_box(0.04 - half, -1.08, half - 0.04, -0.3), poster),
        ]
        shapes += [(_box(0.1 - half, y, half * rng.uniform(0, 0.7), y + 0.05), stone) for y in (-0.95, -0.8, -0.65)]
        return [*shapes, (_box(-half - 0.04, -1.22, half + 0.04, -1.14), shade(stone, 0.4))]
    if kind == "pillar":
        half = rng.uniform(0.12, 0.24)
        shapes = [(_box(-half * k, -9, half * k, 0), shade(stone, 1.3 - 0.6 * k)) for k in (1, 0.8, 0.5)]
        return [*shapes, (_box(-half - 0.03, -0.1, half + 0.03, 0), shade(stone, 0.6))]
    green = random_colour(rng, (0.4, 0.75), (0.3, 0.55), (0.2, 0.36))
    if kind == "tree":
        shapes, middle, spread = [(_box(-0.07, -1.5, 0.07, 0), (82, 62, 46))], -1.65, (0.5, 0.35)
    else:
        shapes, middle, spread = [(_box(-0.5, -0.25, 0.5, 0), stone)], -0.4, (0.42, 0.12)
    for angle, radius in zip(rng.uniform(0, 2 * np.pi, 60), np.sqrt(rng.random(60)), strict=True):
        x, y = spread[0] * radius * np.cos(angle), middle + spread[1] * radius * np.sin(angle)
        shapes.append((ellipse(x, y, *rng.uniform(0.06, 0.13, 2)), shade(green, rng.uniform(0.6, 1.3))))
    return shapes


def _building(draw: ImageDraw.ImageDraw, rng: np.random.Generator, xyxy: tuple[float, float, float, float]) -> None:
    left, top, right, bottom = xyxy
    colour, glass = (
        random_colour(rng, (0.05, 0.45), (0.4, 0.9), (-0.05, 0.17)),
        random_colour(rng, (0.1, 0.4), (0.15, 0.5)),
    )
    draw.rectangle(xyxy, colour, shade(colour, 0.7), 2)
    step = (right - left) / rng.integers(3, 7)
    for y in np.arange(bottom - 1.4 * step, top, -1.3 * step):
        for x in np.arange(left + 0.25 * step, right - 0.5 * step, step):
            pane = shade(glass, rng.uniform(0.7, 1.4))
            draw.rectangle((x, y, x + 0.5 * step, y + 0.8 * step), pane, shade(colour, 1.2), 2)
    draw.rectangle((left, bottom - 0.2 * step, right, bottom), shade(colour, 0.6))


def _box(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
