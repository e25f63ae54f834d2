"""Batches of clips. A batch depends on its seed and number alone, so a run can resume anywhere."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from fusiontrack_cli.model.queries import Detections
from fusiontrack_cli.model.rows import Rows
from fusiontrack_cli.training.clips.clip import BoxClip, ClipShape, PixelClip, Truth
from fusiontrack_cli.training.clips.imitation import imitate
from fusiontrack_cli.training.recipe import Clips, Stage
from fusiontrack_cli.training.sources import Sources

DICE = 256
R = TypeVar("R", bound=Rows)


@dataclass(frozen=True)
class Batch:
    """The pixel clips, then the box clips. Frames lead, so that a window of them is a slice.

    truth:      (frames, clips, rows, ...)
    dice:       (frames, clips, DICE) uniform numbers, for every chance that training takes
    interval:   (clips,) seconds
    size:       (clips, 2)
    images:     (frames, pixel clips, height, width, 3) uint8
    whole_body: (pixel clips,)
    detections: (frames, box clips, objects, ...)
    camera:     (frames, box clips, 4)
    """

    truth: Truth
    dice: Tensor
    interval: Tensor
    size: Tensor
    images: Tensor | None
    whole_body: Tensor
    detections: Detections | None
    camera: Tensor | None

    @staticmethod
    def of(pixel_clips: Sequence[PixelClip], box_clips: Sequence[BoxClip], dice: Tensor) -> "Batch":
        clips: list[PixelClip | BoxClip] = [*pixel_clips, *box_clips]
        sizes = [clip.images.shape[2:0:-1] for clip in pixel_clips] + [clip.size for clip in box_clips]
        return Batch(
            truth=_stacked([clip.truth for clip in clips]),
            dice=dice,
            interval=torch.tensor([clip.interval for clip in clips], dtype=torch.float32),
            size=torch.tensor(sizes, dtype=torch.float32),
            images=torch.stack([clip.images for clip in pixel_clips], 1) if pixel_clips else None,
            whole_body=torch.tensor([clip.whole_body for clip in pixel_clips], dtype=torch.bool),
            detections=_stacked([clip.detections for clip in box_clips]) if box_clips else None,
            camera=torch.stack([clip.camera for clip in box_clips], 1) if box_clips else None,
        )

    def __len__(self) -> int:
        """The number of frames."""
        return len(self.dice)

    def window(self, frames: slice, device: torch.device) -> "Batch":
        """Some of the frames, on the device."""

        def moved(name: str, value: Tensor) -> Tensor:
            return (value if name in ("interval", "size", "whole_body") else value[frames]).to(
                device, non_blocking=True
            )

        fields = {
            name: value.map(lambda tensor: moved("", tensor)) if isinstance(value, Rows) else moved(name, value)
            for name, value in vars(self).items()
            if value is not None
        }
        return replace(self, **fields)  # type: ignore[arg-type]


def _stacked(clips: Sequence[R]) -> R:
    return (
        type(clips[0])
        .batched(clips)
        .map(lambda tensor: tensor.unflatten(0, (len(clips), -1)).transpose(0, 1).contiguous())
    )


@dataclass(frozen=True)
class Batches(Dataset[Batch]):
    """One stage's batches, by number."""

    stage: Stage
    sources: Sources
    seed: int
    signature_dim: int

    def __getitem__(self, number: int) -> Batch:
        stage, key = self.stage, [self.seed, zlib.crc32(self.stage.name.encode()), number]
        size = stage.sizes[np.random.default_rng(key).integers(len(stage.sizes))]
        rngs = [np.random.default_rng([*key, 1 + clip]) for clip in range(stage.pixels.count + stage.boxes.count)]

        def shape(clips: Clips) -> ClipShape:
            return ClipShape(stage.frames, clips.interval, size, coherent=stage.trains != "detection")

        pixel_clips = [
            self.sources.pixels[_draw(rng, stage.pixels)].clip(rng, shape(stage.pixels))
            for rng in rngs[: stage.pixels.count]
        ]
        box_clips = [
            imitate(rng, self.sources.boxes[_draw(rng, stage.boxes)].paths(rng, shape(stage.boxes)), self.signature_dim)
            for rng in rngs[stage.pixels.count :]
        ]
        dice = np.stack([rng.random((stage.frames, DICE), np.float32) for rng in rngs], 1)
        return Batch.of(pixel_clips, box_clips, torch.from_numpy(dice))


def _draw(rng: np.random.Generator, clips: Clips) -> str:
    weights = np.array(list(clips.mix.values()))
    return list(clips.mix)[rng.choice(len(weights), p=weights / weights.sum())]


def roll(dice: Tensor, throw: int, *shape: int) -> Tensor:
    """(clips, *shape) uniform numbers out of (clips, DICE). Each `throw` gives others."""
    index = torch.arange(int(np.prod(shape)), device=dice.device)
    return (
        (dice[:, index % DICE] + dice[:, (index // DICE + 7 * index + 31 * throw + 1) % DICE])
        .frac()
        .view(len(dice), *shape)
    )
