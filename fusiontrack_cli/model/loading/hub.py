"""Downloading from the Hugging Face hub."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fusiontrack_cli.errors import InputError


def disable_telemetry() -> None:
    """The hub's client may have read the variable already, and `hf_xet`, which moves the bytes, reads nothing else."""
    from huggingface_hub import constants

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    constants.HF_HUB_DISABLE_TELEMETRY = True


@contextmanager
def downloading(message: Callable[[str], str]) -> Iterator[None]:
    """Turns the hub's telemetry off, and a failure into an `InputError`. message: its text, given the cause"""
    disable_telemetry()
    try:
        yield
    except Exception as error:  # the HTTP client's errors share no narrower base with the hub's and the disk's
        raise InputError(message(str(error).strip().partition("\n")[0])) from error
