"""What a tracker says about one frame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import supervision


@dataclass(frozen=True)
class Tracks:
    """The objects in one frame, ordered by ID.

    frame:   the frame's number, from 1
    time:    seconds since the start
    ids:     (objects,) int64, from 1
    xyxy:    (objects, 4) float32 left, top, right, bottom, in pixels; a whole-body box may leave the picture
    scores:  (objects,) float32 in [0, 1]
    classes: (objects,) int64, indices into the tracker's `class_names`
    """

    frame: int
    time: float
    ids: np.ndarray
    xyxy: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def only(self, kept: np.ndarray) -> "Tracks":
        """kept: (objects,) bool"""
        return Tracks(self.frame, self.time, self.ids[kept], self.xyxy[kept], self.scores[kept], self.classes[kept])

    def to_supervision(self) -> "supervision.Detections":
        """The same objects for the `supervision` package, which is not one of our dependencies."""
        import supervision

        return supervision.Detections(self.xyxy, confidence=self.scores, class_id=self.classes, tracker_id=self.ids)
