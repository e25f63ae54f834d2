"""Downloading from the Hugging Face hub."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fusiontrack_cli.errors import InputError


@contextmanager
def downloading(message: Callable[[str], str]) -> Iterator[None]:
    """Turns the hub's telemetry off, and a failure into an `InputError`. message: its text, given the cause"""
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    except Exception as error:  # the HTTP client's errors share no narrower base with the hub's and the disk's
        raise InputError(message(str(error).strip().partition("\n")[0])) from error
