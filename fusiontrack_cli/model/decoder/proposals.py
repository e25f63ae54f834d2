"""The first stage: a dense prediction whose best cells become object queries (FusionTrack, section 3.3)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.boxes import non_maximum, to_xyxy
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.decoder.heads import BoxHead, Prediction, class_head
from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid
from fusiontrack_cli.model.layers import mlp
from fusiontrack_cli.model.rows import pack, take

CELLS_PER_OBJECT = 6
NMS_IOU = 0.7


@dataclass(frozen=True)
class ObjectQueries:
    """queries: (batch, n, dim);  anchors: (batch, n, 4);  valid: (batch, n)

    logits: (batch, n, classes), of the first stage if there is one
    """

    queries: Tensor
    anchors: Tensor
    logits: Tensor | None
    valid: Tensor


class Proposals(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.one_to_many = config.iou_aware
        self.hidden = nn.Sequential(mlp(config.dim, config.dim), nn.ReLU())
        self.classify = class_head(config.dim, len(config.classes), prior=0.01)
        self.locate = BoxHead(config)
        self.query = nn.Sequential(nn.Linear(config.dim, config.dim), nn.LayerNorm(config.dim))

    def forward(self, features: FeaturePyramid, whole_body: Tensor | None = None) -> Prediction:
        """A score and a box for every cell."""
        centres, extents = features.cells()
        before, after = self.locate(features.values, whole_body).clamp(max=5).exp().chunk(2, -1)
        xyxy = torch.cat([centres - 2 * extents * before, centres + 2 * extents * after], -1)
        return Prediction(self.classify(self.hidden(features.values)).float(), xyxy)

    def select(self, features: FeaturePyramid, dense: Prediction, count: int, floor: float) -> ObjectQueries:
        """At most `count` cells: their features are the queries, and their boxes the anchors.

        floor: the least score of an IoU-aware proposal
        """
        dense = dense.map(Tensor.detach)
        scores, classes = dense.logits.sigmoid().max(-1)
        valid = scores > (floor if self.one_to_many else -1)
        cells = pack(valid, count * (CELLS_PER_OBJECT if self.one_to_many else 1), scores)
        valid = take(valid, cells)
        if self.one_to_many:
            valid = non_maximum(take(dense.xyxy, cells), take(scores, cells), take(classes, cells), valid, NMS_IOU)
            kept = pack(valid, count)
            cells, valid = take(cells, kept), take(valid, kept)
        best = dense.take(cells)
        return ObjectQueries(self.query(take(features.values, cells)), best.xyxy, best.logits, valid)


class LearnedQueries(nn.Module):
    """Detect queries that are the same for every picture (DAB-DETR), in place of the first stage."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(config.queries, config.dim))
        # The logits of cxcywh: scattered centres, and sides of about a fifth of the picture.
        self.anchors = nn.Parameter(torch.randn(config.queries, 4) * torch.tensor([1.2, 1.2, 0.5, 0.5]))
        self.anchors.data[:, 2:] -= 1.4

    def forward(self, features: FeaturePyramid) -> ObjectQueries:
        anchors = to_xyxy(self.anchors.sigmoid()) * features.size.repeat(1, 2)[:, None]
        valid = torch.ones_like(anchors[..., 0], dtype=torch.bool)
        return ObjectQueries(self.queries.expand(len(features), -1, -1), anchors, None, valid)
