"""Batches for fine-tuning. On a CPU the frozen parts cost most, so a clip goes through them once and is reused."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from fusiontrack_cli.model.encoder import FrozenEncoder
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.pyramid import FeaturePyramid
from fusiontrack_cli.model.rows import Rows
from fusiontrack_cli.model.trunk import CHANNELS, STRIDES
from fusiontrack_cli.training.batches import Batch, Batches
from fusiontrack_cli.training.clips.clip import BoxClip, PixelClip

REUSE = 4
"""How often a clip is trained on, on average."""
POOL_BYTES = 1 << 30


@dataclass(frozen=True)
class Maps(Rows):
    """The trunk's output or the neck's, in float16. Each is (frames, [clips,] height, width, channels)."""

    fine: Tensor
    middle: Tensor
    coarse: Tensor


@dataclass(frozen=True)
class EncodedClip(PixelClip):
    maps: Maps


@dataclass(frozen=True)
class EncodedBatch(Batch):
    """past_neck: the neck is frozen too, and the maps are its output"""

    maps: Maps
    past_neck: bool

    def encoded(self, model: FusionTrack) -> FeaturePyramid:
        levels, size = [level.flatten(0, 1) for level in vars(self.maps).values()], self.picture_sizes()
        if not self.past_neck:
            return _frozen_encoder(model).neck([level.permute(0, 3, 1, 2) for level in levels], size)
        values = torch.cat([level.flatten(1, 2) for level in levels], 1).float()
        return FeaturePyramid(values, tuple((level.shape[1], level.shape[2]) for level in levels), size)


@dataclass(frozen=True)
class OwnBatches(Batches):
    """The imitated detector knows no classes, so each box clip stands for one of the model's in turn."""

    classes: int

    def box_clip(self, rng: np.random.Generator, number: int) -> BoxClip:
        clip, index = super().box_clip(rng, number), int(rng.integers(self.classes))
        truth, detections = clip.truth, clip.detections
        return replace(
            clip,
            truth=truth.replace(classes=truth.classes + index),
            detections=detections.replace(classes=detections.classes + index),
        )


@dataclass(frozen=True)
class PooledBatches(OwnBatches):
    """Each slot of the batch gets a new clip every REUSE batches, and in between draws one of its recent ones.

    The stage must have one size. Which clip a slot holds depends on the batch's number alone.
    """

    model: FusionTrack
    pool: dict[tuple[int, int], EncodedClip] = field(default_factory=dict)

    @property
    def past_neck(self) -> bool:
        return self.stage.trains == "tracking" or self.stage.freeze_encoder

    @property
    def depth(self) -> int:
        """How many clips each slot keeps."""
        channels = [self.model.config.dim] * len(STRIDES) if self.past_neck else CHANNELS
        pixel = 3 + sum(2 * count / stride**2 for count, stride in zip(channels, STRIDES, strict=True))
        batch = pixel * np.prod(self.stage.sizes[0]) * self.stage.frames * self.stage.pixels.count
        return max(1, int(POOL_BYTES / batch))

    def pixel_clip(self, rng: np.random.Generator, number: int, slot: int) -> PixelClip:
        newest, turn = divmod(number, REUSE)
        self.pool.pop((slot, newest - self.depth), None)
        age = int(rng.integers(min(self.depth, newest + 1))) if turn else 0
        if (key := (slot, newest - age)) not in self.pool:
            self.pool[key] = self.fresh_clip(key[1], slot)
        return self.pool[key]

    @torch.no_grad()
    def fresh_clip(self, number: int, slot: int) -> EncodedClip:
        clip = super().pixel_clip(self.rng(number, 1 + slot, 1), number, slot)
        first, *rest = (self._maps(image[None]) for image in clip.images)
        return EncodedClip(**vars(clip), maps=first.map(lambda *levels: torch.cat(levels), *rest))

    def collate(self, pixel_clips: list[PixelClip], box_clips: list[BoxClip], dice: Tensor, given: int) -> Batch:
        batch = super().collate(pixel_clips, box_clips, dice, given)
        if not (maps := [clip.maps for clip in pixel_clips if isinstance(clip, EncodedClip)]):
            return batch
        stacked = maps[0].map(lambda *levels: torch.stack(levels, 1), *maps[1:])
        return EncodedBatch(**vars(batch), maps=stacked, past_neck=self.past_neck)

    def _maps(self, images: Tensor) -> Maps:
        encoder = _frozen_encoder(self.model)
        if not self.past_neck:
            return Maps(*(level.permute(0, 2, 3, 1).half() for level in encoder.trunk(images)))
        pyramid = encoder(images, torch.tensor([self.stage.sizes[0]], dtype=torch.float32))
        levels = pyramid.values.half().split([height * width for height, width in pyramid.shapes], 1)
        return Maps(*(level.unflatten(1, shape) for level, shape in zip(levels, pyramid.shapes, strict=True)))


def _frozen_encoder(model: FusionTrack) -> FrozenEncoder:
    assert isinstance(model.encoder, FrozenEncoder), "only a frozen trunk's output can be kept"
    return model.encoder
