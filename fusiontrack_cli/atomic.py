"""Atomic writes: a kill or a full disk leaves the old file or the new one, never half of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def atomic_path(path: Path, shared: bool = False) -> Iterator[Path]:
    """A temporary file to write, which then becomes `path` in one step, or else is removed.

    shared: other processes may be writing the same file
    """
    temporary = temporary_path(path.with_name(f"{path.name}.{os.urandom(4).hex()}") if shared else path)
    try:
        yield temporary
        fsync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def atomic_write(path: Path, content: bytes, shared: bool = False) -> None:
    with atomic_path(path, shared) as temporary:
        temporary.write_bytes(content)


def fsync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
