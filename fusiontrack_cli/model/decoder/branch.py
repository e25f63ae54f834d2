"""The part of a decoder layer that each branch has for itself: cross-attention, FFN and heads."""

from torch import Tensor, nn
from torch.nn import functional as F

from fusiontrack_cli.model.boxes import refined, refined_within, to_cxcywh
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.decoder.attention import DeformableAttention
from fusiontrack_cli.model.decoder.heads import BoxHead, Prediction, class_head
from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid
from fusiontrack_cli.model.layers import SineEmbedding, mlp

STEP = 0.2
"""Offsets are scaled down, since an anchor is usually close to right."""


def _whole_batch(tensor: Tensor, batch: int) -> Tensor:
    """Zeros for the items that have no features."""
    return tensor if len(tensor) == batch else F.pad(tensor, (0, 0, 0, 0, 0, batch - len(tensor)))


class AnchorEmbedding(nn.Module):
    """An anchor box as a query's position (DAB-DETR)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.sine = SineEmbedding(config.dim // 2)
        self.layers = mlp(2 * config.dim, config.dim, config.dim)
        self.scale = mlp(config.dim, config.dim, config.dim) if config.dab else None

    def forward(self, anchors: Tensor, features: FeaturePyramid | None, queries: Tensor | None) -> Tensor | None:
        """(batch, n, 4) gives (batch, n, dim), or None when there is no picture to be relative to.

        queries: (batch, n, dim), which scale the positions; None in the first layer
        """
        if features is None:
            return None
        cxcywh = to_cxcywh(features.normalised(anchors[: len(features)]))
        positions = _whole_batch(self.layers(self.sine(cxcywh).flatten(2)), len(anchors))
        return positions if self.scale is None or queries is None else positions * self.scale(queries)


class Branch(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.cross_attention = DeformableAttention(config, config.projects_values)
        self.cross_norm = nn.LayerNorm(config.dim)
        self.ffn = mlp(config.dim, config.ffn_dim, config.dim)
        self.ffn_norm = nn.LayerNorm(config.dim)
        self.classify = class_head(config.dim, len(config.classes), prior=0.5 if config.iou_aware else 0.01)
        self.locate = BoxHead(config)
        self.refines_in_sigmoid = config.dab

    def forward(
        self,
        queries: Tensor,
        anchors: Tensor,
        positions: Tensor | None,
        features: FeaturePyramid | None,
        attending: Tensor | bool = True,
    ) -> Tensor:
        """queries, positions, returns: (batch, n, dim);  anchors: (batch, n, 4)

        attending: (batch, n, 1) bool, which queries read the features
        """
        if features is not None and positions is not None:
            read = self.cross_attention((queries + positions)[: len(features)], anchors[: len(features)], features)
            queries = queries + _whole_batch(read, len(queries)) * attending
        queries = self.cross_norm(queries)
        return self.ffn_norm(queries + self.ffn(queries))

    def predict(self, queries: Tensor, anchors: Tensor, size: Tensor, whole_body: Tensor | None = None) -> Prediction:
        """queries: (batch, n, dim);  anchors: (batch, n, 4);  size: (batch, 2), the pictures'"""
        logits, offsets = self.classify(queries).float(), self.locate(queries, whole_body)
        xyxy = refined_within(anchors, offsets, size) if self.refines_in_sigmoid else refined(anchors, STEP * offsets)
        return Prediction(logits, xyxy)
