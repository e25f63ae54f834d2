"""What the model says about one frame, on the host, before IDs are given out."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fusiontrack_cli.model.boxes import warped
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Observation
from fusiontrack_cli.tracking.tracklets import Tracklets

KEY, CLASS, SCORE, SEEN, SHOWN, ALIVE = range(6)
XYXY, VELOCITY, CAMERA = slice(6, 10), slice(10, 14), slice(14, 18)
COLUMNS = 18
LONGEST_CARRY = 0.3
"""Seconds. A box is not carried further on its velocity."""


def tabulate(model: FusionTrack, tracklets: Tracklets, observation: Observation) -> Tensor:
    """The first video's tracklets as one float32 table, so that one transfer fetches them.

    returns: (tracks, COLUMNS + 1); the first two columns hold the bits of the key
    """
    drift = warped(tracklets.xyxy, observation.camera) - tracklets.xyxy
    velocity = model.motion.velocity(tracklets.motion) + drift / observation.elapsed[:, None, None].clamp(min=1e-3)
    flags = [tracklets.classes, tracklets.confidence, tracklets.lost == 0, tracklets.shown, tracklets.alive]
    columns = [
        tracklets.keys.contiguous().view(torch.float32).unflatten(1, (-1, 2)),
        torch.stack([flag.float() for flag in flags], -1),
        tracklets.xyxy,
        velocity,
        observation.camera[:, None].expand_as(velocity),
    ]
    return torch.cat(columns, -1)[0]


@dataclass(frozen=True)
class Report:
    """rows: (tracklets, COLUMNS) float64, of every living tracklet, shown or not

    camera: its motion since the previous observed frame, as `boxes.warped` takes it; None if this frame was skipped
    """

    number: int
    time: float
    rows: np.ndarray
    camera: np.ndarray | None

    @staticmethod
    def of(number: int, time: float, table: np.ndarray) -> "Report":
        rows = np.column_stack([table[:, :2].copy().view(np.int64), table[:, 2:]])
        return Report(number, time, rows[rows[:, ALIVE] > 0], rows[0, CAMERA])

    def carried(self, number: int, time: float) -> "Report":
        """For a later frame that the encoder skipped: the boxes move on at their velocities."""
        rows = self.rows.copy()
        velocity = rows[:, VELOCITY]
        rows[:, XYXY] += np.tile((velocity[:, :2] + velocity[:, 2:]) / 2, 2) * min(time - self.time, LONGEST_CARRY)
        rows[:, SEEN] = 0
        return replace(self, number=number, time=time, rows=rows, camera=None)
