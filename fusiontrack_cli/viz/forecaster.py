"""Running a position predictor beside a tracker, on the tracker's own boxes."""

import torch
from torch import Tensor

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.loading.checkpoint import load_model
from fusiontrack_cli.model.motion.base import MotionModel
from fusiontrack_cli.model.motion.kalman import KalmanFilter
from fusiontrack_cli.model.motion.position_predictor import PositionPredictor
from fusiontrack_cli.model.queries import Observation
from fusiontrack_cli.model.rows import choose
from fusiontrack_cli.tracking.step import Step
from fusiontrack_cli.tracking.tracker import Tracker

SHIPPED_LSTM = "tgformer"


class Forecaster:
    """It must see every step from the tracker's first."""

    def __init__(self, predictor: MotionModel) -> None:
        self._predictor = predictor
        self._states: dict[int, Tensor] = {}

    def advance(self, observation: Observation, step: Step) -> Tensor:
        """Where it expected each row of `step.before`, (tracks, 4). Then it learns the boxes of the matched."""
        predictor, before, after = self._predictor, step.before, step.after
        states = predictor.predict(self._recall(before.uids, before.xyxy), observation.elapsed, observation.camera)
        expected = predictor.anchors(states)[0]
        self._states = dict(zip(before.uids[before.alive].tolist(), states[before.alive], strict=True))
        states = self._recall(after.uids, after.xyxy)
        matched = torch.isin(after.uids, before.uids[step.update.matched])
        states = choose(matched, predictor.update(states, after.xyxy), states)
        self._states = dict(zip(after.uids[after.alive].tolist(), states[after.alive], strict=True))
        return expected

    def _recall(self, uids: Tensor, xyxy: Tensor) -> Tensor:
        """A tracklet that it has not met begins at its box."""
        fresh = self._predictor.begin(xyxy)[0]
        return torch.stack([self._states.get(uid, new) for uid, new in zip(uids[0].tolist(), fresh, strict=True)])[None]


def kalman_and_lstm(tracker: Tracker, lstm_model: str | None) -> list[Forecaster]:
    """lstm_model: whose LSTM to take; by default the tracker's own, or else that of the shipped model that has one"""
    lstm = tracker.model.motion
    if lstm_model is not None or not isinstance(lstm, PositionPredictor):
        lstm = load_model(lstm_model or SHIPPED_LSTM).motion
    if not isinstance(lstm, PositionPredictor):
        raise InputError(f"{lstm_model}: this model has no LSTM. Give --lstm a model that has, such as {SHIPPED_LSTM}.")
    return [Forecaster(predictor.to(tracker.device)) for predictor in (KalmanFilter(), lstm)]
