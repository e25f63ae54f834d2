"""A run's folder, which one command at a time may use."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.runtime.processes import ProcessGroup

LOCK = ".lock"


@contextmanager
def locked(folder: Path, processes: ProcessGroup) -> Iterator[None]:
    """Make the folder and lock it. The system frees the lock of a killed process. A folder left empty is removed."""

    def lock() -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: this is a file, and the run needs a folder of that name.")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / LOCK, blocking=False))
        except Timeout:
            raise InputError(f"{folder}: another command is training there now.") from None
        stack.callback(release)

    def release() -> None:
        with suppress(OSError):
            (folder / LOCK).unlink()
            folder.rmdir()

    with ExitStack() as stack:
        processes.from_first(lock)
        yield


def remove(scratch: Path) -> None:
    """Every process calls this, since each machine has its own copy. So another may have been quicker."""
    shutil.rmtree(scratch, ignore_errors=True)
