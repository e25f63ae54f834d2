"""Choosing where the model runs, and in what precision."""

import functools
import logging
import warnings
from contextlib import AbstractContextManager, nullcontext

import torch
from torch.nn import functional as F

from fusiontrack_cli.errors import InputError

HALF_PRECISION = ("cuda",)
"""The kinds of device that track in float16."""

_log = logging.getLogger(__name__)


def device_fault(device: str) -> str | None:
    """Why a convolution fails on the device, if it does. `torch.cuda.is_available()` does not ask for a kernel."""
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch says the same in a dozen lines
            one = torch.ones(1, 1, 1, 1, device=device)
            F.conv2d(one, one).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).strip().partition("\n")[0]
    return None


@functools.cache
def gpu_or_cpu(gpu: str = "cuda") -> str:
    """The GPU's name if it works, or else "cpu"."""
    if not torch.cuda.is_available():
        return "cpu"
    if fault := device_fault(gpu):
        _log.warning("Using the CPU, because PyTorch %s can't run on this GPU (%s).", torch.__version__, fault)
        return "cpu"
    return gpu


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
