"""Box geometry on arrays of xyxy, whose shapes broadcast. The model's own, on tensors, is in `model.boxes`."""

import sys

import numpy as np


def areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def share_inside(xyxy: np.ndarray, region: np.ndarray) -> np.ndarray:
    return shared_area(xyxy, region) / np.maximum(areas(xyxy), 1e-6)


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(..., n, 4) and (..., m, 4) give (..., n, m); 0 for a box with no area."""
    a, b = first[..., :, None, :], second[..., None, :, :]
    shared = shared_area(a, b)
    return shared / np.maximum(areas(a) + areas(b) - shared, sys.float_info.epsilon)


def feet(xyxy: np.ndarray) -> np.ndarray:
    """(boxes, 2), the middle of each box's lower edge."""
    return np.column_stack([xyxy[:, ::2].mean(axis=1), xyxy[:, 3]])


def flipped(xyxy: np.ndarray, width: float) -> np.ndarray:
    """Mirrored in a picture of that width."""
    return np.stack([width - xyxy[..., 2], xyxy[..., 1], width - xyxy[..., 0], xyxy[..., 3]], -1)
