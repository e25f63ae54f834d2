"""Choosing where the model runs."""

from contextlib import AbstractContextManager, nullcontext

import torch

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.runtime.gpus import device_fault, gpu_or_cpu

HALF_PRECISION = ("cuda",)
"""The kinds of device that track in float16."""


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else a GPU if one works, or else the CPU."""
    if name is None:
        return torch.device(gpu_or_cpu())
    device = f"cuda:{name}" if str(name).isdigit() else str(name)
    if fault := device_fault(device):
        raise InputError(f"The device {name} can't be used ({fault}). Try cpu.")
    return torch.device(device)


def half_precision(device: torch.device, wanted: bool = True) -> AbstractContextManager[object]:
    """Autocast where it pays. It keeps no cache of cast weights, which a CUDA graph could not hold on to."""
    if wanted and device.type in HALF_PRECISION:
        return torch.autocast(device.type, torch.float16, cache_enabled=False)
    return nullcontext()
