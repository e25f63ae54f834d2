"""Speed and fidelity of the trunk against PyTorch float32.

python benchmarks/trunk.py SOURCE... [--device cuda] [--batch 64]
"""

import io
import time
import timeit
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from recalibrate import sample_crops
from torch import Tensor
from torch.nn import functional as F

from fusiontrack_cli.model.encoders.trunk import Frozen, load_trunk
from fusiontrack_cli.model.encoders.trunk.checkpoint import find_checkpoint, read_trunk


def as_jpeg(images: Tensor) -> Tensor:
    """The picture after one more trip through JPEG: a yardstick for how much a feature error means."""
    file = io.BytesIO()
    Image.fromarray(images[0].cpu().numpy()).save(file, "JPEG", quality=90)
    return torch.from_numpy(np.array(Image.open(file)))[None].to(images.device)


def errors(found: list[Tensor], wanted: list[Tensor]) -> Tensor:
    """(maps, 2): the relative error and the cosine."""
    pairs = [(a.double().flatten(), b.double().flatten()) for a, b in zip(found, wanted, strict=True)]
    return torch.tensor([[(a - b).norm() / b.norm(), F.cosine_similarity(a, b, 0)] for a, b in pairs])


def best_milliseconds(trunk: Frozen, images: Tensor) -> float:
    return 1000 * min(timeit.repeat(lambda: trunk(images)[-1].sum().item(), number=1, repeat=8))


def main(sources: list[Path], device: str = "cpu", batch: int = 1, pictures: int = 27, seed: int = 1) -> None:
    start = time.perf_counter()
    trunk = load_trunk(torch.device(device))
    print(f"load: {time.perf_counter() - start:.2f} s, {torch.get_num_threads()} threads")
    reference = read_trunk(find_checkpoint()).to(device, memory_format=torch.channels_last)

    rows: dict[str, list[Tensor]] = {"trunk": [], "float32 after JPEG 90": []}
    for picture in sample_crops(sources, pictures, seed):
        images = picture[None].to(device)
        wanted = reference(images)
        for row, found in zip(rows.values(), (trunk(images), reference(as_jpeg(images))), strict=True):
            row.append(errors(found, wanted))
    for name, row in rows.items():
        for level, values in zip(("C3", "C4", "encoder"), torch.stack(row).unbind(1), strict=True):
            error, cosine = values.mean(0)
            print(f"{name}, {level}: error {error:.1%} (worst {values[:, 0].max():.1%}), cosine {cosine:.4f}")

    for height, width in ((384, 672), (544, 960)):
        images = torch.randint(256, (batch, height, width, 3), dtype=torch.uint8, device=device)
        ours, plain = best_milliseconds(trunk, images), best_milliseconds(reference, images)
        print(f"{batch}×{height}×{width}: {ours:.1f} ms, float32 {plain:.1f} ms")


if __name__ == "__main__":
    typer.run(main)
