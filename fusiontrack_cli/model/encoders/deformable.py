"""The papers' encoder: ResNet-50 under Deformable DETR's transformer encoder (Zhu and others, 2021)."""

import copy
import itertools
from typing import Self

import torch
from torch import Tensor, nn

from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.decoder.attention import DeformableAttention
from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid
from fusiontrack_cli.model.encoders.resnet import IMAGENET_MEAN, IMAGENET_STD, ResNet50
from fusiontrack_cli.model.layers import SineEmbedding, mlp


class EncoderLayer(nn.Module):
    """Each cell reads a few points around itself on every level."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = DeformableAttention(config, project_values=True)
        self.attention_norm = nn.LayerNorm(config.dim)
        self.ffn = mlp(config.dim, config.ffn_dim, config.dim)
        self.ffn_norm = nn.LayerNorm(config.dim)

    def forward(self, features: FeaturePyramid, positions: Tensor, centres: Tensor, steps: Tensor) -> FeaturePyramid:
        """positions: (1, cells, dim);  centres: (1, cells, 2) and steps: (levels, 2), as shares of the picture"""
        offsets, weights = self.attention.pattern(features.values + positions)
        locations = torch.addcmul(centres[:, :, None, None, None], offsets, steps[:, None])
        values = self.attention_norm(features.values + self.attention.read(features, locations, weights))
        return FeaturePyramid(self.ffn_norm(values + self.ffn(values)), features.shapes, features.size)


class DeformableEncoder(nn.Module):
    """Levels at strides 8, 16 and 32 come from the ResNet, and one at 64 from its last stage."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.backbone = ResNet50()
        convolutions = [nn.Conv2d(channels, config.dim, 1) for channels in ResNet50.channels]
        convolutions.append(nn.Conv2d(ResNet50.channels[-1], config.dim, 3, stride=2, padding=1))
        self.projections = nn.ModuleList(nn.Sequential(conv, nn.GroupNorm(32, config.dim)) for conv in convolutions)
        self.sine = SineEmbedding(config.dim // 2)
        self.level_embedding = nn.Parameter(torch.randn(config.levels, config.dim))
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD), persistent=False)
        self._folded: dict[tuple[torch.device, torch.dtype], DeformableEncoder] = {}
        self.register_load_state_dict_post_hook(_forget_folded)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._folded.clear()
        return super().train(mode)

    def forward(self, images: Tensor, size: Tensor) -> FeaturePyramid:
        """images: (batch, height, width, 3) uint8, sides in multiples of 32;  size: (batch, 2), as the boxes have it

        In inference mode a copy runs that has its batch norm folded and is all of autocast's type, so nothing is cast.
        """
        if not torch.is_inference_mode_enabled():
            return self._encode(images, size)
        kind = images.device.type
        key = images.device, torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        with torch.autocast(kind, enabled=False):
            if key not in self._folded:
                self._folded = {}
                self._folded = {key: self._for_tracking(key[1])}
            return self._folded[key]._encode(images, size)

    def _for_tracking(self, dtype: torch.dtype) -> "DeformableEncoder":
        folded = copy.deepcopy(self)
        folded.backbone.fold_batch_norm()
        for part in (folded.backbone, folded.projections, folded.layers):
            part.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return folded

    def _encode(self, images: Tensor, size: Tensor) -> FeaturePyramid:
        dtype = self.backbone.conv1.weight.dtype
        stages = self.backbone(((images - self.mean) / self.std).to(dtype).permute(0, 3, 1, 2))
        levels = [project(stage) for project, stage in zip(self.projections, [*stages, stages[-1]], strict=True)]
        shapes = tuple((level.shape[2], level.shape[3]) for level in levels)
        features = FeaturePyramid(torch.cat([level.flatten(2).mT for level in levels], 1), shapes, size)

        centres, extents = FeaturePyramid(features.values, shapes, torch.ones_like(size[:1])).cells()
        counts = [height * width for height, width in shapes]
        steps = torch.stack([extents[0, first] for first in itertools.accumulate(counts[:-1], initial=0)])
        level_of = torch.cat([row.expand(count, -1) for row, count in zip(self.level_embedding, counts, strict=True)])
        positions = (self.sine(centres.flip(-1)).flatten(2) + level_of).to(dtype)
        for layer in self.layers:
            features = layer(features, positions, centres, steps)
        return features


def _forget_folded(encoder: DeformableEncoder, _keys: object) -> None:
    encoder._folded.clear()
