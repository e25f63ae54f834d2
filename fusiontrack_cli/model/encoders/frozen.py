"""The default encoder: a frozen COCO trunk under a small neck."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from fusiontrack_cli.data.classes import COCO
from fusiontrack_cli.model.config import ModelConfig
from fusiontrack_cli.model.encoders.coco import CocoObjects
from fusiontrack_cli.model.encoders.neck import Neck
from fusiontrack_cli.model.encoders.pyramid import FeaturePyramid
from fusiontrack_cli.model.encoders.trunk import CHANNELS, Frozen, load_decoder, load_trunk


class FrozenEncoder(nn.Module):
    """DETR is no part of our weights. It is loaded on first use, so tracking given boxes never needs it."""

    categories: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.neck = Neck(CHANNELS, config.dim)
        self.finds_coco = config.finds_coco
        self.register_buffer("categories", torch.tensor(list(COCO.values())), persistent=False)
        self._loaded: dict[tuple[Callable, torch.device], Frozen] = {}

    def frozen(self, images: Tensor) -> tuple[list[Tensor], CocoObjects | None]:
        """All that never learns: the trunk's maps, and the objects that DETR's decoder finds in them."""
        maps = self._run(load_trunk, images)
        return maps, CocoObjects.of(self._run(load_decoder, maps[-1]), self.categories) if self.finds_coco else None

    def forward(self, images: Tensor, size: Tensor) -> FeaturePyramid:
        """images: (batch, height, width, 3) uint8, sides in multiples of 32;  size: (batch, 2), as the boxes have it"""
        maps, coco = self.frozen(images)
        return replace(self.neck(maps, size), coco=coco)

    def _run(self, load: Callable[[torch.device], Frozen], inputs: Tensor) -> list[Tensor]:
        if (key := (load, inputs.device)) not in self._loaded:
            self._loaded[key] = load(inputs.device)
        return self._loaded[key](inputs)
