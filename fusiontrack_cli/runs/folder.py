"""Where runs go, and which was the latest."""

import hashlib
import os
from contextlib import suppress
from itertools import count
from pathlib import Path

import platformdirs

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.runs.job import RECORD, Job

RUNS = Path("runs")


def new_folder() -> Path:
    """Make the next numbered folder under `runs/`."""
    RUNS.mkdir(exist_ok=True)
    numbers = count(max((int(path.name) for path in _numbered()), default=0) + 1)
    while True:
        with suppress(FileExistsError):  # another process was quicker
            (folder := RUNS / str(next(numbers))).mkdir()
            return folder


def remember(folder: Path) -> None:
    """Note the folder of the latest run that was started from this working directory."""
    with suppress(OSError):  # a home that can't be written to leaves `runs/` to go by
        _note().parent.mkdir(parents=True, exist_ok=True)
        _note().write_bytes(os.fsencode(folder.absolute()))


def latest_folder() -> Path:
    with suppress(OSError):
        if (noted := _note().read_bytes()) and (folder := Path(os.fsdecode(noted))).is_dir():
            return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    if not (numbered := _numbered()):
        raise InputError("No `fusiontrack track` has been run from this folder yet.")
    return max(numbered, key=lambda path: int(path.name))


def latest_job() -> tuple[Job, Path]:
    """The last video that was tracked in the latest run, and that run's folder."""
    folder = latest_folder()
    if not (records := list(folder.glob(f"*{RECORD}"))):
        raise InputError(f"{folder}: it holds no results of `fusiontrack track`.")
    return Job.load(max(records, key=lambda path: path.stat().st_mtime_ns)), folder


def _numbered() -> list[Path]:
    return [path for path in RUNS.glob("*") if path.name.isdecimal() and path.is_dir()]


def _note() -> Path:
    key = hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]
    return platformdirs.user_state_path("fusiontrack") / "latest" / key
