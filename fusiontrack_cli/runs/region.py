"""Which tracks stand inside a polygon."""

from collections.abc import Sequence

import numpy as np

from fusiontrack_cli.data.geometry import feet
from fusiontrack_cli.errors import InputError

Polygon = Sequence[tuple[float, float]]


def check_region(region: Polygon, size: tuple[int, int], label: str) -> None:
    """A region that misses the picture would give empty results without a word."""
    if (np.min(region, axis=0) >= size).any() or (np.max(region, axis=0) <= 0).any():
        raise InputError(f"{label}: --region lies outside the picture, which is {size[0]}×{size[1]}.")


def stands_in(region: Polygon, xyxy: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """Whether the middle of each box's lower edge is inside, by the even-odd rule: (boxes,) bool.

    Feet beyond the edge of the picture count as on it.
    """
    x, y = (feet(xyxy) if size is None else feet(xyxy).clip(0.5, np.subtract(size, 1.5))).T[:, :, None]
    (x1, y1), (x2, y2) = np.transpose(region), np.roll(region, 1, axis=0).T
    crossed = ((y1 > y) != (y2 > y)) & (((x2 - x1) * (y - y1) > (x - x1) * (y2 - y1)) == (y2 > y1))
    return crossed.sum(axis=1) % 2 == 1
