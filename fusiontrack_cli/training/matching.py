"""Which prediction answers for which labelled object: (batch, predictions), a row of the truth or -1."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from fusiontrack_cli.model.association.assignment import assign
from fusiontrack_cli.model.boxes import areas, giou, intersection, pairwise_iou, sizes, to_cxcywh
from fusiontrack_cli.model.decoder.heads import Prediction
from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.training.clips.clip import Truth

CELLS_PER_OBJECT = 8
OWNING_IOU = 0.4


def _scores_by_row(prediction: Prediction, truth: Truth) -> Tensor:
    """(batch, rows, predictions): each prediction's score for each row's class."""
    scores = prediction.logits.sigmoid().mT
    return scores if scores.shape[1] == 1 else scores.take_along_dim(truth.classes[..., None], 1)


@torch.no_grad()
def hungarian(prediction: Prediction, valid: Tensor, truth: Truth, nearby_only: bool) -> Tensor:
    """One prediction for each detectable object, tracked or not (FusionTrack, section 3.7.2).

    nearby_only: leave an object unmatched if no prediction is near it, since a far one could only learn noise
    """
    overlap = giou(truth.xyxy[:, :, None], prediction.xyxy[:, None])
    scale = sizes(truth.xyxy).clamp(min=1).repeat(1, 1, 2)[:, :, None]
    distance = ((to_cxcywh(truth.xyxy)[:, :, None] - to_cxcywh(prediction.xyxy)[:, None]) / scale).abs().mean(-1)
    gain = _scores_by_row(prediction, truth) + 2 * overlap - torch.log1p(distance)
    allowed = truth.detectable[..., None] & valid[:, None] & (overlap > (0.1 if nearby_only else -2))
    gain = gain + 1 if nearby_only else gain - gain.amin() + 1
    gains = (gain.clamp(min=1e-3) * allowed).nan_to_num(0).cpu().numpy()
    matches = np.full(valid.shape, -1)
    for match, item in zip(matches, gains, strict=True):
        wanted = np.flatnonzero(item.any(1))
        rows, columns = linear_sum_assignment(item[wanted], maximize=True)
        real = item[wanted[rows], columns] > 0
        match[columns[real]] = wanted[rows[real]]
    return torch.from_numpy(matches).to(valid.device)


@torch.no_grad()
def task_aligned(prediction: Prediction, centres: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """For each object, the few cells inside it that already score and fit best (TOOD, Feng and others, 2021).

    centres: (batch, cells, 2)
    returns: the matches, and the score that each cell should give
    """
    overlap = pairwise_iou(truth.xyxy, prediction.xyxy)
    middle, size = to_cxcywh(truth.xyxy)[:, :, None].chunk(2, -1)
    inside = ((centres[:, None] - middle).abs() < size.clamp(min=9) / 2).all(-1) & truth.detectable[..., None]
    fitness = (_scores_by_row(prediction, truth).sqrt() * overlap**4 + 1e-12) * inside
    chosen = inside & (fitness >= fitness.topk(CELLS_PER_OBJECT).values[..., -1:])
    best, row = (overlap * chosen).max(1)
    own = chosen & (row[:, None] == torch.arange(chosen.shape[1], device=row.device)[:, None])
    fitness = fitness * own
    quality = fitness * ((overlap * own).amax(2, keepdim=True) / fitness.amax(2, keepdim=True).clamp(min=1e-12))
    return torch.where(best > 0, row, -1), quality.amax(1)


@torch.no_grad()
def owners(objects: Detections, truth: Truth) -> Tensor:
    """Whose detection each one is. Of two people in one place, it is the one who can be seen."""
    overlap = pairwise_iou(objects.xyxy, truth.xyxy)
    allowed = (overlap > OWNING_IOU) & objects.valid[..., None] & truth.present[:, None]
    allowed &= objects.classes[..., None] == truth.classes[:, None]
    return assign(overlap * allowed * (0.6 + objects.scores[..., None]) * (1 + truth.visibility[:, None]), 0)


@torch.no_grad()
def in_ignored_region(xyxy: Tensor, truth: Truth) -> Tensor:
    """(batch, predictions) bool: the box is mostly inside something that the labels leave open."""
    inside = intersection(truth.xyxy[:, :, None], xyxy[:, None]) > 0.6 * areas(xyxy)[:, None]
    return (inside & truth.ignored[..., None]).any(1)
