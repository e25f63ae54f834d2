"""What the boxes around a proposal say of it. They confirm it or make it a duplicate, and they vote on its edges."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fusiontrack_cli.model.association import pair_features
from fusiontrack_cli.model.boxes import areas, intersection, pairwise_iou, sizes
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.layers import MASKED, mlp
from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.model.rows import take

NEIGHBOURS, HIDDEN = 8, 64
VOTING_IOU = 0.5
GAIN = 4
"""On the outputs that are logits, so that they learn as fast as the rest."""


class Amendment(NamedTuple):
    """What to add to each proposal's query (batch, n, dim) and logits (batch, n, 1), and its anchor (batch, n, 4)."""

    query: Tensor
    logit: Tensor
    anchors: Tensor


class Corroboration(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.own = nn.Linear(5, HIDDEN)
        self.other = nn.Linear(pair_features.OFFSET_FEATURES + 6, HIDDEN)
        self.pairs = nn.Sequential(nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU())
        self.output = mlp(3 * HIDDEN, 2 * HIDDEN, config.dim + 1, zeroed=True)
        self.vote = mlp(HIDDEN, 4, zeroed=True)

    def forward(self, boxes: Detections, from_detr: Tensor, index: Tensor, size: Tensor) -> Amendment:
        """boxes, from_detr: (batch, m, ...), all that both sources found;  size: (batch, 2), the pictures'
        index:   (batch, n), which of them are proposals
        """
        proposals = boxes.take(index)
        others = boxes.valid[:, None] & (index[..., None] != torch.arange(from_detr.shape[1], device=index.device))
        overlaps = pairwise_iou(proposals.xyxy, boxes.xyxy) * others
        overlaps, nearest = overlaps.topk(min(NEIGHBOURS, overlaps.shape[2]))
        near, mine = boxes.take(nearest), proposals.xyxy[:, :, None]
        shared, same_class = intersection(mine, near.xyxy), near.classes == proposals.classes[..., None]
        relations = [
            2 * shared / areas(mine).clamp(min=1e-3),
            2 * shared / areas(near.xyxy).clamp(min=1e-3),
            0.5 * near.scores.logit(1e-3),
            (10 * (near.scores - proposals.scores[..., None])).tanh(),
            2 * take(from_detr, nearest).float() - 1,
            2 * (~same_class).float(),
        ]
        extent = (sizes(proposals.xyxy) / size.prod(-1).sqrt()[:, None, None]).clamp(min=1e-3).log() + 2
        traits = [0.5 * proposals.scores.logit(1e-3), 2 * take(from_detr, index).float() - 1, extent.diff()[..., 0]]
        own = self.own(torch.cat([torch.stack(traits, -1), extent], -1))
        other = self.other(torch.cat([pair_features.offsets(near.xyxy, mine), torch.stack(relations, -1)], -1))
        pairs = self.pairs(own[:, :, None] + other) * (overlaps > 0)[..., None]

        summary = torch.cat([own.relu(), pairs.amax(2), (pairs * overlaps[..., None]).sum(2)], -1)
        output = self.output(summary).float()
        votes = GAIN * self.vote(pairs).float() - 2  # the proposal's own box has the logit 0
        votes = votes.masked_fill(~(same_class & (overlaps > VOTING_IOU))[..., None], MASKED)
        anchors = (F.pad(votes, (0, 0, 1, 0)).softmax(2) * torch.cat([mine, near.xyxy], 2)).sum(2)
        return Amendment(output[..., :-1], GAIN * output[..., -1:], anchors)
