"""TGFormer's position predictor: an LSTM that reads a track's boxes and says where it will be."""

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.boxes import to_cxcywh
from fusiontrack_cli.model.config import PredictorConfig
from fusiontrack_cli.model.layers import mlp
from fusiontrack_cli.model.motion.base import MotionModel, coasted

INSTANT = 0.03
"""Seconds added to a gap before dividing by it."""
START = (0.8, -1.5, 0.0, -0.5)
"""The outputs before training: the gains of position and speed as logits, the push, and the log of the drag."""


class PositionPredictor(MotionModel):
    """It counts in seconds and box heights.

    The LSTM steps once for each match. It says how far the surprise should correct the position and the speed,
    what to add to the speed, and how soon the speed will die away. That gives a box for any later time, so a gap
    or another frame rate needs no further steps.

    A state is (batch, tracks, 14 + 2 * hidden): the position, speed and drag of cx, cy, w and h; the seconds since
    the last match; the number of matches; and the LSTM's h and c.
    """

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.first_frame = config.first_frame
        self.parts = [4, 4, 4, 1, 1, config.hidden, config.hidden]
        self.embedding = nn.Sequential(nn.Linear(19, config.hidden), nn.ReLU())
        self.lstm = nn.LSTMCell(config.hidden, config.hidden)
        self.head = mlp(2 * config.hidden, config.hidden, 16, zeroed=True)
        self.head.get_parameter("2.bias").data = torch.tensor(START).repeat_interleave(4)

    def begin(self, xyxy: Tensor) -> Tensor:
        _, speed, drag, gap, count, h, c = xyxy.new_zeros(*xyxy.shape[:-1], sum(self.parts)).split(self.parts, -1)
        return torch.cat([to_cxcywh(xyxy), speed, drag, gap, count + 1, h, c], -1)

    def predict(self, state: Tensor, elapsed: Tensor, camera: Tensor) -> Tensor:
        position, speed, drag, gap, *rest = state.split(self.parts, -1)
        dt = elapsed[:, None, None]
        slowing = speed * torch.expm1(-drag * dt)
        position = coasted(position, -slowing / drag.clamp(min=1e-3), camera)
        return torch.cat([position, speed + slowing, drag, gap + dt, *rest], -1)

    def update(self, state: Tensor, xyxy: Tensor) -> Tensor:
        position, speed, _, gap, count, h, c = state.split(self.parts, -1)
        measured = to_cxcywh(xyxy)
        height, surprise, gap = measured[..., 3:].clamp(min=1e-3), measured - position, gap + INSTANT
        haste = surprise / gap
        signed = torch.asinh(torch.cat([30 * surprise, 4 * haste, 4 * speed, 3 * surprise.abs()], -1) / height)
        scales = torch.cat([5 * gap, 0.25 * count.clamp(max=16), 2 * measured[..., 2:3] / height], -1)
        with torch.autocast(state.device.type, enabled=False):
            embedded = self.embedding(torch.cat([signed, scales.clamp(0.05, 20).log()], -1))
            inputs, h, c = (tensor.flatten(0, 1).contiguous() for tensor in (embedded, h, c))
            h, c = (tensor.view_as(embedded) for tensor in self.lstm(inputs, (h, c)))
            gains, push, drag = self.head(torch.cat([h, embedded], -1)).split([8, 4, 4], -1)
        gain, speed_gain = gains.sigmoid().chunk(2, -1)
        position, speed = position + gain * surprise, speed + speed_gain * haste + 0.1 * height * push
        count = count + 1
        if self.first_frame > 2:  # until then the anchor is the last box
            ready = count >= self.first_frame
            position, speed = torch.where(ready, position, measured), speed * ready
        return torch.cat([position, speed, drag.clamp(-4, 3).exp(), torch.zeros_like(gap), count, h, c], -1)
