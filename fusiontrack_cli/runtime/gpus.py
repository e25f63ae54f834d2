"""Whether a GPU works. `torch.cuda.is_available()` is also true for one that this PyTorch has no kernels for."""

import functools
import logging
import warnings

import torch
from torch.nn import functional as F

_log = logging.getLogger(__name__)


def device_fault(device: str) -> str | None:
    """Why a convolution fails on the device, if it does."""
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
