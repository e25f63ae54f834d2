"""The trainable part of the default encoder: a small feature pyramid over the frozen trunk."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fusiontrack_cli.model.pyramid import FeaturePyramid

DEPTHS = (2, 3, 2)
"""Blocks at strides 8, 16 and 32."""


class Block(nn.Module):
    """A ConvNeXt block on (batch, height, width, dim). It keeps no batch statistics, so any batch size trains it."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(dim, dim, 5, padding=2, groups=dim)
        self.channels = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 2 * dim), nn.GELU(), nn.Linear(2 * dim, dim))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.channels(self.spatial(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))


class Neck(nn.Module):
    def __init__(self, channels: Sequence[int], dim: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Sequential(nn.Linear(c, dim), nn.LayerNorm(dim)) for c in channels)
        self.blocks = nn.ModuleList(nn.Sequential(*[Block(dim) for _ in range(depth)]) for depth in DEPTHS)
        self.norm = nn.LayerNorm(dim)

    def forward(self, stages: Sequence[Tensor], size: Tensor) -> FeaturePyramid:
        """Merge the trunk's outputs from the coarsest down.

        stages: (batch, channels, height, width) at strides 8, 16 and 32
        size:   (batch, 2), the picture's width and height
        """
        levels: list[Tensor] = []
        for stage, lateral, blocks in reversed(list(zip(stages, self.laterals, self.blocks, strict=True))):
            cells = stage.permute(0, 2, 3, 1)
            maps = lateral(cells if torch.is_autocast_enabled(cells.device.type) else cells.float())
            if levels:
                maps = maps + F.interpolate(levels[0].permute(0, 3, 1, 2), scale_factor=2.0).permute(0, 2, 3, 1)
            levels.insert(0, blocks(maps))
        values = self.norm(torch.cat([level.flatten(1, 2) for level in levels], 1)).float()
        return FeaturePyramid(values, tuple((level.shape[1], level.shape[2]) for level in levels), size)
