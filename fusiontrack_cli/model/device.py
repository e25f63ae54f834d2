"""Choosing where the model runs."""

import torch

from fusiontrack_cli.errors import InputError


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
