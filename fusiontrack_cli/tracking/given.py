"""Another detector's boxes, checked and put in the form that the decoder takes."""

from typing import Any

import numpy as np
import torch

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.tracking.manager import MAX_OBJECTS

FARTHEST = 1e6
"""Pixels. Anything beyond is no box in a picture, and would overflow float32 on the way."""


def as_table(detections: Any) -> np.ndarray:
    """(objects, 6) float32: xyxy, score and class, from 4, 5 or 6 such columns or from `supervision.Detections`."""
    if hasattr(detections, "xyxy"):
        ones = np.ones(len(detections.xyxy))
        scores = ones if detections.confidence is None else detections.confidence
        detections = np.column_stack(
            [detections.xyxy, scores, 0 * ones if detections.class_id is None else detections.class_id]
        )
    columns = np.asarray(detections.detach().cpu() if isinstance(detections, torch.Tensor) else detections, np.float32)
    if columns.size == 0:
        return np.zeros((0, 6), np.float32)
    if columns.ndim != 2 or not 4 <= columns.shape[1] <= 6:
        raise InputError(
            f"Detections have the shape {columns.shape}. Give one row each: left, top, right, bottom[, score[, class]]."
        )
    if not (np.abs(columns) < FARTHEST).all():
        raise InputError(f"A detection holds NaN, or a number beyond {FARTHEST:,.0f}.")
    if (columns[:, 2:4] < columns[:, :2]).any():
        raise InputError("A detection ends before it starts. Give left, top, right, bottom; not a width and a height.")
    table = np.tile(np.array([0, 0, 0, 0, 1, 0], np.float32), (len(columns), 1))
    table[:, : columns.shape[1]] = columns
    if (table[:, 4] > 1.001).any():
        raise InputError(f"A detection has the score {table[:, 4].max():g}. Scale the scores to between 0 and 1.")
    return table[(table[:, 2:4] > table[:, :2]).all(1)]


def as_columns(table: np.ndarray, signature_dim: int) -> dict[str, np.ndarray]:
    """The fields of `Detections` for a batch of one. Past MAX_OBJECTS, the least confident are left out."""
    best = table[np.argsort(-table[:, 4], kind="stable")[:MAX_OBJECTS]]
    rows = (best if len(best) else np.zeros((1, 6), np.float32))[None]
    return {
        "valid": np.full(rows.shape[:2], len(best) > 0),
        "scores": np.maximum(np.minimum(rows[..., 4], 1), 0),
        "classes": rows[..., 5].astype(np.int64),
        "xyxy": rows[..., :4].copy(),
        "signatures": np.zeros((*rows.shape[:2], signature_dim), np.float32),
    }


def as_detections(table: np.ndarray, signature_dim: int) -> Detections:
    return Detections(**{name: torch.from_numpy(array) for name, array in as_columns(table, signature_dim).items()})
