"""The boxes of a whole video, as columns: ground truth, detections or results."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fusiontrack_cli.data.columns import Columns
from fusiontrack_cli.data.tracks import Tracks


@dataclass(frozen=True, eq=False)
class Boxes(Columns):
    """One row a box. `boxes.at(frame)` selects a frame.

    frames:     (boxes,) int64, from 1
    ids:        (boxes,) int64, -1 for a box with no identity
    xyxy:       (boxes, 4) float32 left, top, right, bottom, in pixels
    scores:     (boxes,) float32
    classes:    (boxes,) int64, indices into a list of class names
    visibility: (boxes,) float32, the part of the box that is in view; 1 where unknown
    """

    frames: np.ndarray
    ids: np.ndarray
    xyxy: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    visibility: np.ndarray

    @classmethod
    def of(
        cls,
        frames: ArrayLike = 1,
        ids: ArrayLike = -1,
        xyxy: ArrayLike = (),
        scores: ArrayLike = 1,
        classes: ArrayLike = 0,
        visibility: ArrayLike = 1,
    ) -> Self:
        """Boxes from columns of any type, where one number stands for a whole column. `Boxes.of()` is empty."""
        corners = np.array(xyxy, np.float32).reshape(-1, 4)

        def column(values: ArrayLike, dtype: type) -> np.ndarray:
            return np.broadcast_to(values, len(corners)).astype(dtype)

        return cls(
            column(frames, np.int64),
            column(ids, np.int64),
            corners,
            column(scores, np.float32),
            column(classes, np.int64),
            column(visibility, np.float32),
        )

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        return super().concatenate([cls.of(), *parts])

    @classmethod
    def from_tracks(cls, tracks: Iterable[Tracks]) -> "Boxes":
        """A tracker's output for a whole video."""
        return cls.concatenate(cls.of(t.frame, t.ids, t.xyxy, t.scores, t.classes) for t in tracks)

    def rows_at(self, frame: int) -> np.ndarray:
        """The indices of one frame's rows."""
        order, frames = self._by_frame
        return order[frames.searchsorted(frame) : frames.searchsorted(frame, "right")]

    def at(self, frame: int) -> "Boxes":
        return self[self.rows_at(frame)]

    def within(self, frames: range) -> "Boxes":
        return self[(self.frames >= frames.start) & (self.frames < frames.stop)]

    def with_distinct_ids(self) -> "Boxes":
        """Renumbered from 0, so that no two classes share an ID."""
        return replace(self, ids=np.unique(np.column_stack([self.classes, self.ids]), axis=0, return_inverse=True)[1])

    def detections_at(self, frame: int) -> np.ndarray:
        """One frame as a tracker takes it: (boxes, 5), xyxy and score."""
        rows = self.rows_at(frame)
        return np.column_stack([self.xyxy[rows], self.scores[rows]])

    @property
    def last_frame(self) -> int:
        return int(self.frames.max(initial=0))

    @property
    def has_area(self) -> np.ndarray:
        """(boxes,) bool"""
        return (self.xyxy[:, 2] > self.xyxy[:, 0]) & (self.xyxy[:, 3] > self.xyxy[:, 1])

    @cached_property
    def _by_frame(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.frames, kind="stable")
        return order, self.frames[order]
