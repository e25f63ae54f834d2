"""Writing a file so that a kill or a full disk leaves the old one or the new one, never half of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[Path]:
    """A draft to write, which then becomes `path` in one step, or else is removed.

    shared: other processes may be writing the same file
    """
    draft = draft_of(path.with_name(f"{path.name}.{os.urandom(4).hex()}") if shared else path)
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes, shared: bool = False) -> None:
    with replacing(path, shared) as draft:
        draft.write_bytes(content)


def sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
