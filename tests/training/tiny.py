"""`fusiontrack` over a stand-in for the trunk, which needs no download. Run as a script, it takes the same arguments.

KILL_AT_SAVE=N kills the process outright, half-way through writing its Nth resume state.
"""

import itertools
import os
import signal
from pathlib import Path

import torch
from torch.nn import functional as F

from fusiontrack_cli.model.encoders import frozen
from fusiontrack_cli.model.encoders.trunk import CHANNELS, STRIDES
from fusiontrack_cli.training import loop


def load_trunk(device):
    generator = torch.Generator().manual_seed(0)
    kernels = [torch.randn(channels, 3, 4, 4, generator=generator) / 7 for channels in CHANNELS]

    def trunk(images):
        with torch.autocast("cpu", enabled=False):
            pixels = images.permute(0, 3, 1, 2) / 64 - 2
            return [F.conv2d(F.avg_pool2d(pixels, s // 4), k, stride=4) for s, k in zip(STRIDES, kernels, strict=True)]

    return trunk


def load_decoder(device):
    """It finds a person and a car in every picture."""
    generator = torch.Generator().manual_seed(0)
    logits = torch.zeros(100, 92)
    logits[0, 1] = logits[1, 3] = 8
    cxcywh = torch.tensor([[-1.0, 0, -1.5, 0], [1, 0, -1, -1]]).repeat(50, 1)
    outputs = logits, cxcywh, torch.randn(100, 256, generator=generator)
    return lambda grids: [output.expand(len(grids), -1, -1) for output in outputs]


def shrink(patch):
    """Every batch is logged and saved."""
    patch(frozen, "load_trunk", load_trunk)
    patch(frozen, "load_decoder", load_decoder)
    patch(loop, "LOG_SECONDS", -1)
    patch(loop, "SAVE_SECONDS", -1)


def kill_at_save(number):
    write, saves = Path.write_bytes, itertools.count(1)

    def write_or_die(path, content):
        if loop.STATE in path.name and next(saves) == number:
            write(path, content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        return write(path, content)

    Path.write_bytes = write_or_die


if __name__ == "__main__":
    from fusiontrack_cli.cli import main

    shrink(setattr)
    kill_at_save(int(os.environ.get("KILL_AT_SAVE", 0)))
    main()
