"""What a motion model is. To add one, subclass `MotionModel`, and choose it in `FusionTrack.__init__`."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.boxes import to_cxcywh, to_xyxy, warped


class MotionModel(nn.Module, ABC):
    """A state is (batch, tracks, 8 or more): cx, cy, w and h, their speeds, and then whatever the model needs."""

    @abstractmethod
    def begin(self, xyxy: Tensor) -> Tensor:
        """The state of newborn tracks, from their boxes (batch, tracks, 4)."""

    @abstractmethod
    def predict(self, state: Tensor, elapsed: Tensor, camera: Tensor) -> Tensor:
        """The state after `elapsed` seconds, (batch,), and a move of the camera, (batch, 4)."""

    @abstractmethod
    def update(self, state: Tensor, xyxy: Tensor) -> Tensor:
        """The state of tracks that were found at these boxes (batch, tracks, 4)."""

    def anchors(self, state: Tensor) -> Tensor:
        """(batch, tracks, 4) xyxy."""
        return to_xyxy(state[..., :4])

    def velocity(self, state: Tensor) -> Tensor:
        """(batch, tracks, 4), of each edge, in pixels a second."""
        return to_xyxy(state[..., 4:8])


def coasted(cxcywh: Tensor, shift: Tensor, camera: Tensor) -> Tensor:
    """Boxes (batch, tracks, 4) after their own move, which at most halves their size, and then the camera's."""
    moved = cxcywh + shift
    moved = torch.cat([moved[..., :2], torch.maximum(moved[..., 2:], 0.5 * cxcywh[..., 2:])], -1)
    return to_cxcywh(warped(to_xyxy(moved), camera))
