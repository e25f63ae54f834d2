"""Choosing where the model runs."""

from contextlib import AbstractContextManager, nullcontext

import torch

from fusiontrack_cli.errors import InputError

HALF_PRECISION = ("cuda",)
"""The kinds of device that track in float16."""


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else a CUDA GPU if there is one, or else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(f"cuda:{name}" if str(name).isdigit() else name)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name} can't be used ({str(error).splitlines()[0]}). Try cpu.") from None
    return device


def half_precision(device: torch.device, wanted: bool = True) -> AbstractContextManager[object]:
    """Autocast where it pays. It keeps no cache of cast weights, which a CUDA graph could not hold on to."""
    if wanted and device.type in HALF_PRECISION:
        return torch.autocast(device.type, torch.float16, cache_enabled=False)
    return nullcontext()
