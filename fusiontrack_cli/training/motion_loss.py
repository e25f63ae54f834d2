"""Pre-training the position predictor on box tracks (TGFormer, "Implementation Details")."""

from typing import NamedTuple

import torch
from torch import Tensor

from fusiontrack_cli.model.association.assignment import taken
from fusiontrack_cli.model.boxes import giou, heights, to_cxcywh
from fusiontrack_cli.model.motion.base import MotionModel
from fusiontrack_cli.model.rows import choose, take
from fusiontrack_cli.training import matching
from fusiontrack_cli.training.batches import Batch
from fusiontrack_cli.training.criterion import Carried, Criterion
from fusiontrack_cli.training.noise import Purpose, uniform

HORIZON = 3
"""N_pred: the frames ahead that are forecast from every frame."""


class Forecast(NamedTuple):
    """The forecast boxes, the true ones, and which count. Each is (frames × clips, people, ...)."""

    xyxy: Tensor
    true: Tensor
    counted: Tensor


class MotionCriterion(Criterion):
    """Every window starts its tracks anew. The loss counts the first forecast most, since that one is the anchor."""

    def forward(self, window: Batch, carried: Carried) -> tuple[dict[str, Tensor], Carried]:
        weights, losses = self.stage.losses, []
        for ahead, (xyxy, true, counted) in enumerate(forecasts(self.model.motion, window), 1):
            l1 = torch.log1p((to_cxcywh(xyxy) - to_cxcywh(true)).abs() / heights(true).clamp(min=1)).sum(-1)
            each = weights.regression * l1 + weights.iou * (1 - giou(xyxy, true))
            losses.append((each * counted).sum() / counted.sum().clamp(min=1) / ahead)
        return {"motion": torch.stack(losses).sum()}, carried


def forecasts(motion: MotionModel, window: Batch) -> list[Forecast]:
    """For 1 to HORIZON frames ahead. Each goes on from the one before it."""
    assert window.camera is not None, "a motion stage has box clips only"
    boxes, matched = _matched_boxes(window)
    state, begun = motion.begin(boxes[0]), matched.cumsum(0) > 0
    states = [state]
    for frame in range(1, len(window)):
        state = motion.predict(state, window.interval, window.camera[frame])
        state = choose(matched[frame], motion.update(state, boxes[frame]), state)
        state = choose(begun[frame - 1], state, motion.begin(boxes[frame]))
        states.append(state)

    state, results = torch.cat(states), []
    for ahead in range(1, min(HORIZON, len(window) - 1) + 1):
        camera = window.camera[ahead:].flatten(0, 1)
        state = motion.predict(state[: len(camera)], window.interval.repeat(len(window) - ahead), camera)
        counted = begun[:-ahead] & window.truth.present[ahead:]
        results.append(Forecast(motion.anchors(state), window.truth.xyxy[ahead:].flatten(0, 1), counted.flatten(0, 1)))
    return results


def _matched_boxes(window: Batch) -> tuple[Tensor, Tensor]:
    """Each person's box as a tracker might have it, and whether they were found: (frames, clips, people, ...).

    The decoder refines what it matches, so a box lies somewhere between the detection and the truth.
    """
    assert window.detections is not None, "a motion stage has box clips only"
    truth = window.truth.map(lambda tensor: tensor.flatten(0, 1))
    detections = window.detections.map(lambda tensor: tensor.flatten(0, 1))
    owners, people = matching.owners(detections, truth), truth.present.shape[1]
    own = (owners[:, None] == torch.arange(people, device=owners.device)[:, None]).int().argmax(2)
    shape = window.truth.present.shape
    detected, matched = take(detections.xyxy, own).view(*shape, 4), taken(owners, people).reshape(shape)
    roughness = 0.4 + 0.6 * uniform(window.noise[0], Purpose.MOTION_BOXES, 1, 1)
    return choose(matched, torch.lerp(window.truth.xyxy, detected, roughness), window.truth.xyxy), matched
