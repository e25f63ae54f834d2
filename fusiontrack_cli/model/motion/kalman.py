"""Kalman anchors (FusionTrack, sections 3.5 and 3.6): constant velocity, in seconds, for all tracks at once."""

import torch
from torch import Tensor

from fusiontrack_cli.model.boxes import to_cxcywh
from fusiontrack_cli.model.motion.base import MotionModel, coasted

# Standard deviations for cx, cy, w and h, in box heights.
MEASUREMENT = (0.03, 0.03, 0.04, 0.04)
FIRST_SPEED = (1.0, 0.3, 0.05, 0.05)  # a second
DRIFT = (0.05, 0.05, 0.08, 0.06)  # of the position, a √second
ACCELERATION = (0.3, 0.12, 0.02, 0.03)  # drift of the speed, a √second


class KalmanFilter(MotionModel):
    """The four coordinates are independent, so the 8×8 covariance is four blocks of 2×2.

    A state is (batch, tracks, 20): for cx, cy, w and h, the positions, the speeds, the positions' variances,
    the covariances, and the speeds' variances.
    """

    variances: Tensor

    def __init__(self) -> None:
        super().__init__()
        deviations = torch.tensor([MEASUREMENT, FIRST_SPEED, DRIFT, ACCELERATION])
        self.register_buffer("variances", deviations**2, persistent=False)

    def begin(self, xyxy: Tensor) -> Tensor:
        position = to_cxcywh(xyxy)
        measurement, first_speed, _, _ = self._noise(position)
        zeros = torch.zeros_like(position)
        return torch.cat([position, zeros, measurement, zeros, first_speed], -1)

    def predict(self, state: Tensor, elapsed: Tensor, camera: Tensor) -> Tensor:
        position, speed, pp, ps, ss = state.chunk(5, -1)
        dt = elapsed[:, None, None]
        _, _, drift, acceleration = self._noise(position)
        gained = acceleration * dt
        pp = pp + dt * (2 * ps + drift + dt * (ss + gained / 3))
        ps = ps + dt * (ss + gained / 2)
        return torch.cat([coasted(position, speed * dt, camera), speed, pp, ps, ss + gained], -1)

    def update(self, state: Tensor, xyxy: Tensor) -> Tensor:
        position, speed, pp, ps, ss = state.chunk(5, -1)
        measured = to_cxcywh(xyxy)
        spread = (pp + self._noise(measured)[0]).clamp(min=1e-12)
        gain, speed_gain, error = pp / spread, ps / spread, measured - position
        corrected = [position + gain * error, speed + speed_gain * error, pp - gain * pp, ps - gain * ps]
        return torch.cat([*corrected, ss - speed_gain * ps], -1)

    def _noise(self, cxcywh: Tensor) -> tuple[Tensor, ...]:
        return (cxcywh[..., 3, None, None] ** 2 * self.variances).unbind(-2)
