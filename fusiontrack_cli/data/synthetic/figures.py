"""A walking figure for generated scenes, as coloured polygons."""

import colorsys
from dataclasses import dataclass

import numpy as np

Colour = tuple[int, int, int]
Shape = tuple[np.ndarray, Colour]  # (points, 2) x, y and a fill

SKINS = ((241, 204, 178), (224, 172, 140), (198, 140, 102), (150, 100, 70), (104, 68, 50))
HAIRS = ((28, 22, 20), (58, 38, 26), (104, 70, 40), (190, 156, 92), (150, 148, 146), (128, 56, 30))
_HALF_TURN = np.linspace(0, np.pi, 7)
_TURN = np.linspace(0, 2 * np.pi, 18, endpoint=False)


def random_colour(
    rng: np.random.Generator,
    saturation: tuple[float, float],
    value: tuple[float, float],
    hue: tuple[float, float] = (0, 1),
) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(rng.uniform(*hue) % 1, rng.uniform(*saturation), rng.uniform(*value))
    return int(255 * red), int(255 * green), int(255 * blue)


def shade(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(255, int(channel * factor)) for channel in colour)
    return red, green, blue


def ellipse(x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    return np.column_stack([x + half_width * np.cos(_TURN), y + half_height * np.sin(_TURN)])


def limb(start: np.ndarray, end: np.ndarray, start_radius: float, end_radius: float) -> np.ndarray:
    """The outline of a tapering bar with round ends."""
    along = np.arctan2(end[1] - start[1], end[0] - start[0]) + np.pi / 2 + _HALF_TURN
    arc = np.column_stack([np.cos(along), np.sin(along)])
    return np.vstack([start + start_radius * arc, end - end_radius * arc])


@dataclass(frozen=True)
class Figure:
    """How someone looks. Lengths are in body heights; build scales the widths."""

    skin: Colour
    hair: Colour
    top: Colour
    bottom: Colour
    shoes: Colour
    trim: Colour
    build: float
    long_hair: bool
    sleeves: bool
    long_legs: bool
    skirt: bool
    stripes: int
    bag: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Figure":
        skirt = rng.random() < 0.15
        return cls(
            skin=SKINS[rng.integers(len(SKINS))],
            hair=HAIRS[rng.integers(len(HAIRS))],
            top=random_colour(rng, (0.1, 0.9), (0.3, 0.95)),
            bottom=random_colour(rng, (0.1, 0.65), (0.12, 0.55), (0.55, 0.68) if rng.random() < 0.6 else (0, 1)),
            shoes=random_colour(rng, (0, 0.4), (0.05, 0.3) if rng.random() < 0.7 else (0.8, 1)),
            trim=random_colour(rng, (0, 0.7), (0.15, 1)),
            build=rng.uniform(0.92, 1.25),
            long_hair=skirt or rng.random() < 0.25,
            sleeves=rng.random() < 0.6,
            long_legs=not skirt and rng.random() < 0.85,
            skirt=skirt,
            stripes=int(rng.choice([0, 0, 0, 1, 4])),
            bag=rng.random() < 0.25,
        )

    def pose(self, phase: float) -> list[Shape]:
        """Back to front, walking towards +x with the feet at the origin; y runs from -1 (the crown) to 0."""
        legs = [self._leg(phase + np.pi, 0.025, 0.78), self._leg(phase, -0.025, 1)]
        body = [*self._arm(phase, 0.075, 0.75), *legs[0], *legs[1], *self._torso(), *self._head()]
        body += self._arm(phase + np.pi, -0.075, 1.06)
        ground = max(points[:, 1].max() for leg in legs for points, _ in leg)
        return [(points - (0, ground), colour) for points, colour in body]

    def _leg(self, phase: float, offset: float, light: float) -> list[Shape]:
        thigh = 0.05 + 0.36 * np.sin(phase)
        shin = thigh - 0.08 - 0.7 * max(0, np.cos(phase + 0.5)) ** 2
        hip = np.array([offset * self.build, -0.5])
        knee = hip + 0.235 * _down(thigh)
        ankle = knee + 0.23 * _down(shin)
        heel = ankle + np.array([-0.005, 0.012])
        upper, lower = self.skin if self.skirt else self.bottom, self.bottom if self.long_legs else self.skin
        return [
            *_rounded(knee, ankle, 0.036 * self.build, 0.024, shade(lower, light)),
            *_rounded(hip, knee, 0.054 * self.build, 0.037 * self.build, shade(upper, light)),
            (
                limb(heel, heel + 0.075 * _down(shin / 2 + 1.45), 0.022, 0.014),
                self.shoes,
            ),
        ]

    def _arm(self, phase: float, offset: float, light: float) -> list[Shape]:
        swing = 0.42 * np.sin(phase)
        shoulder = np.array([offset * self.build, -0.785])
        elbow = shoulder + 0.17 * _down(swing + offset)
        wrist = elbow + 0.14 * _down(1.3 * swing + 0.35)
        return [
            (limb(wrist, wrist + 0.04 * _down(swing + 0.4), 0.018, 0.016), shade(self.skin, light)),
            *_rounded(elbow, wrist, 0.027, 0.02, shade(self.top if self.sleeves else self.skin, light)),
            *_rounded(shoulder, elbow, 0.034 * self.build, 0.028, shade(self.top, light)),
        ]

    def _torso(self) -> list[Shape]:
        right = np.array([(0.03, -0.842), (0.092, -0.812), (0.096, -0.73), (0.078, -0.6), (0.088, -0.485)])
        outline = np.vstack([right, right[::-1] * (-1, 1)]) * (self.build, 1)
        shapes = [(ellipse(-0.1 * self.build, -0.69, 0.06, 0.115), self.trim)] if self.bag else []
        if self.skirt:
            shapes.append((np.array([(-0.08, -0.55), (0.08, -0.55), (0.135, -0.29), (-0.13, -0.29)]), self.bottom))
        shapes += [(outline, shade(self.top, 0.72)), (outline * (0.82, 1) + (0.006, 0), shade(self.top, 0.88))]
        shapes.append((outline * (0.5, 1) + (0.016, 0), self.top))
        for y in np.linspace(-0.73, -0.55, self.stripes):
            half = 0.07 * self.build
            shapes.append((limb(np.array([-half, y]), np.array([half, y]), 0.013, 0.013), self.trim))
        return shapes

    def _head(self) -> list[Shape]:
        shapes = [(ellipse(-0.014, -0.885, 0.054, 0.09), self.hair)] if self.long_hair else []
        return [
            *shapes,
            (limb(np.array([0.006, -0.88]), np.array([0.006, -0.838]), 0.022, 0.025), shade(self.skin, 0.8)),
            (ellipse(0.002, -0.94, 0.053, 0.06), self.hair),
            (ellipse(0.016, -0.915, 0.041, 0.053), self.skin),
            (ellipse(0.008, -0.968, 0.044, 0.023), self.hair),
            (ellipse(0.012, -0.925, 0.007, 0.004), shade(self.skin, 0.3)),
            (ellipse(0.043, -0.925, 0.006, 0.004), shade(self.skin, 0.3)),
            (ellipse(0.028, -0.886, 0.012, 0.003), shade(self.skin, 0.6)),
        ]


def _down(angle: float) -> np.ndarray:
    """The unit vector `angle` forward of straight down."""
    return np.array([np.sin(angle), np.cos(angle)])


def _rounded(start: np.ndarray, end: np.ndarray, start_radius: float, end_radius: float, colour: Colour) -> list[Shape]:
    """A limb with a dark edge, so that it looks round and stands out from the body."""
    edge = limb(start, end, start_radius, end_radius)
    core = limb(start, end, 0.65 * start_radius, 0.65 * end_radius) + np.array([0.004, 0])
    return [(edge, shade(colour, 0.76)), (core, colour)]
