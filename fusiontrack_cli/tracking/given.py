"""Another detector's boxes, checked and put in the form that the decoder takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fusiontrack_cli.data.columns import Columns
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.tracking.manager import MAX_OBJECTS

FARTHEST = 1e6
"""Pixels. Anything beyond is no box in a picture, and would overflow float32 on the way."""


@dataclass(frozen=True, eq=False)
class GivenBoxes(Columns):
    """xyxy: (objects, 4) float32;  scores: (objects,) float32;  classes: (objects,) int64"""

    xyxy: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    @staticmethod
    def checked(detections: Any) -> "GivenBoxes":
        """From rows of xyxy[, score[, class]], or from `supervision.Detections`. Boxes with no area are left out."""
        rows = _as_rows(detections)
        if rows.ndim != 2 or not 4 <= rows.shape[1] <= 6:
            raise InputError(
                f"Detections have the shape {rows.shape}. "
                "Give one row each: left, top, right, bottom[, score[, class]]."
            )
        if not (np.abs(rows) < FARTHEST).all():
            raise InputError(f"A detection holds NaN, or a number beyond {FARTHEST:,.0f}.")
        xyxy, sizes = rows[:, :4], rows[:, 2:4] - rows[:, :2]
        scores = rows[:, 4] if rows.shape[1] > 4 else np.ones(len(rows), np.float32)
        classes = rows[:, 5] if rows.shape[1] > 5 else np.zeros(len(rows))
        if (sizes < 0).any():
            raise InputError(
                "A detection ends before it starts. Give left, top, right, bottom; not a width and a height."
            )
        if (scores > 1.001).any():
            raise InputError(f"A detection has the score {scores.max():g}. Scale the scores to between 0 and 1.")
        return GivenBoxes(xyxy, scores, classes.astype(np.int64))[(sizes > 0).all(1)]

    def as_detections(self, reid_dim: int) -> Detections:
        """A batch of one, with a row of padding if there is no box. Past MAX_OBJECTS, the weakest are left out."""
        best = self[np.argsort(-self.scores, kind="stable")[:MAX_OBJECTS]]
        valid, embeddings = np.ones(len(best), bool), np.zeros((len(best), reid_dim), np.float32)
        columns = valid, best.scores.clip(0, 1), best.classes, best.xyxy, embeddings
        detections = Detections(*(torch.from_numpy(column[None]) for column in columns))
        return detections if len(best) else detections.padded(1)


def _as_rows(detections: Any) -> np.ndarray:
    if hasattr(detections, "xyxy"):
        ones = np.ones(len(detections.xyxy))
        scores = ones if detections.confidence is None else detections.confidence
        classes = 0 * ones if detections.class_id is None else detections.class_id
        detections = np.column_stack([detections.xyxy, scores, classes])
    rows = np.asarray(detections.detach().cpu() if isinstance(detections, torch.Tensor) else detections, np.float32)
    return rows if rows.size else rows.reshape(0, 6)
