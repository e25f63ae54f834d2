"""Regenerate the shipped int8 ranges from training videos and folders of stills.

python -m fusiontrack_cli.model.trunk.recalibrate SOURCE... --output weights/trunk-calibration.safetensors
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import safetensors.torch
import torch
import typer
from torch import Tensor

from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.model.trunk.calibration import calibrate
from fusiontrack_cli.model.trunk.checkpoint import find_checkpoint, read_trunk

CROP = (320, 448)  # the peaks that calibration looks at grow with the area, so its policy goes with this size
LONG_SIDES = (384, 1024)


def sample_crops(sources: Sequence[Path], count: int, seed: int) -> Iterator[Tensor]:
    """Random frames of each source in turn, at random scales, each cut to at most CROP: (h, w, 3) uint8."""
    rng = random.Random(seed)
    opened = [open_source(source) for source in sources]
    for index in range(count):
        source = opened[index % len(opened)]
        with closing(source.frames(rng.randint(1, source.length or 1))) as frames:
            frame = next(frames)
            scale = rng.uniform(*LONG_SIDES) / max(frame.size)
            width, height = (32 * max(1, round(side * scale / 32)) for side in frame.size)
            picture = torch.from_numpy(frame.rgb((width, height)))
        top, left = rng.randint(0, max(0, height - CROP[0])), rng.randint(0, max(0, width - CROP[1]))
        yield picture[top : top + CROP[0], left : left + CROP[1]]


def main(sources: list[Path], output: Annotated[Path, typer.Option()], pictures: int = 180, seed: int = 0) -> None:
    """Calibrate on SOURCES, which must be training data. Name a source twice to give it twice the share."""
    trunk = read_trunk(find_checkpoint())
    ranges = calibrate(trunk, sample_crops(sources, pictures, seed))
    output.write_bytes(safetensors.torch.save(ranges, {"format_version": "1"}))


if __name__ == "__main__":
    typer.run(main)
