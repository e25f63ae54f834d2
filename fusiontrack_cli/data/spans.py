"""Runs of frame numbers or IDs."""

import numpy as np
from numpy.typing import ArrayLike


def spans_of(numbers: ArrayLike, step: float = 1) -> list[range]:
    """The ranges that ascending numbers cover. A new one starts after a step of more than `step`."""
    numbers = np.asarray(numbers)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > step) + 1)
    return [range(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
