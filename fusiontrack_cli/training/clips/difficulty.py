"""Which pictures are drawn more often (FusionTrack, section 4.1.2)."""

from typing import Literal

import numpy as np

from fusiontrack_cli.data.geometry import pairwise_iou

Sampling = Literal["balanced", "uniform", "difficulty"]
"""`balanced` keeps long videos and lone figures from crowding out the rest; `uniform` draws every picture alike."""


def difficulty(xyxy: np.ndarray) -> float:
    """A picture's weight, which grows with its number of objects (n, 4) and with the largest IoU among them."""
    overlap = np.triu(pairwise_iou(xyxy, xyxy), 1).max(initial=0)
    return float(np.sqrt(max(1, len(xyxy))) * (1 + 2 * overlap))


def draw(rng: np.random.Generator, cumulative: np.ndarray) -> int:
    """An index, by the running sum of the weights as shares of their total."""
    return min(int(np.searchsorted(cumulative, rng.random())), len(cumulative) - 1)
