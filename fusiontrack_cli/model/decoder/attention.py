"""The decoder's two kinds of attention."""

import math

import torch
from fusiontrack_ops import ms_deform_attn
from torch import Tensor, nn

from fusiontrack_cli.model.boxes import to_cxcywh
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid


class SelfAttention(nn.Module):
    """Multi-head attention in steps, so that one set of weights serves both branches.

    Object queries never see track queries. Their half of the masked attention can therefore run first, and the
    tracks' half later, over the keys and values that the first half left.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query_key = nn.Linear(config.dim, 2 * config.dim)
        self.value = nn.Linear(config.dim, config.dim)
        self.output = nn.Linear(config.dim, config.dim)
        self.norm = nn.LayerNorm(config.dim)

    def project(self, queries: Tensor, positions: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Attention's queries, keys and values. All are (batch, n, dim)."""
        query, keys = self.query_key(queries if positions is None else queries + positions).chunk(2, -1)
        return query, keys, self.value(queries)

    def logits(self, query: Tensor, keys: Tensor) -> Tensor:
        """(batch, n, dim) and (batch, m, dim) give (batch, heads, n, m)."""
        query, keys = self._split(query), self._split(keys)
        return (query @ keys.mT).float() / math.sqrt(keys.shape[-1])

    def forward(self, queries: Tensor, logits: Tensor, values: Tensor) -> Tensor:
        """queries: (batch, n, dim);  logits: (batch, heads, n, m), masked;  values: (batch, m, dim)"""
        attended = logits.softmax(-1).to(values.dtype) @ self._split(values)
        return self.norm(queries + self.output(attended.transpose(1, 2).flatten(2)))

    def _split(self, tensor: Tensor) -> Tensor:
        return tensor.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class DeformableAttention(nn.Module):
    """Each query reads a few points of each level, placed relative to its anchor (Deformable DETR)."""

    def __init__(self, config: ModelConfig, project_values: bool) -> None:
        super().__init__()
        self.layout = (config.heads, config.levels, config.points)
        self.sampling_offsets = nn.Linear(config.dim, math.prod(self.layout) * 2)
        self.attention_weights = nn.Linear(config.dim, math.prod(self.layout))
        self.value_proj = nn.Linear(config.dim, config.dim) if project_values else nn.Identity()
        self.output_proj = nn.Linear(config.dim, config.dim)

        # Each head starts by looking along its own ray, from the centre to the box's edge.
        angles = torch.arange(config.heads) * 2 * math.pi / config.heads
        rays = torch.stack([angles.cos(), angles.sin()], -1)
        rays = rays / rays.abs().amax(-1, keepdim=True)
        steps = torch.arange(1, config.points + 1)[:, None]
        self.sampling_offsets.bias.data = (rays[:, None, None] * steps).expand(*self.layout, 2).flatten().clone()
        for parameter in (self.sampling_offsets.weight, *self.attention_weights.parameters()):
            nn.init.zeros_(parameter)

    def samples(self, queries: Tensor, anchors: Tensor, features: FeaturePyramid) -> tuple[Tensor, Tensor]:
        """Where each query looks and how much.

        returns: locations (batch, n, heads, levels, points, 2) as shares of the picture,
                 and weights (batch, n, heads, levels, points)
        """
        centres, sizes = to_cxcywh(features.normalised(anchors))[:, :, None, None, None].chunk(2, -1)
        offsets, weights = self.pattern(queries)
        return centres + offsets * sizes / (2 * self.layout[2]), weights

    def pattern(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """As `samples`, but with offsets in place of the locations."""
        heads, levels, points = self.layout
        offsets = self.sampling_offsets(queries).float().unflatten(-1, (*self.layout, 2))
        weights = self.attention_weights(queries).float().unflatten(-1, (heads, -1)).softmax(-1)
        return offsets, weights.unflatten(-1, (levels, points))

    def read(self, features: FeaturePyramid, locations: Tensor, weights: Tensor) -> Tensor:
        values = self.value_proj(features.values).unflatten(-1, (self.layout[0], -1))
        return self.output_proj(ms_deform_attn(values, features.shapes, locations, weights))

    def forward(self, queries: Tensor, anchors: Tensor, features: FeaturePyramid) -> Tensor:
        """queries: (batch, n, dim);  anchors: (batch, n, 4);  returns: (batch, n, dim)"""
        return self.read(features, *self.samples(queries, anchors, features))
