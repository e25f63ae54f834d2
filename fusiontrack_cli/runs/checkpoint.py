"""All that a stopped run needs to go on: the tracker's state, and how far each file had come."""

import os
import zipfile
import zlib
from pathlib import Path

import msgspec
import numpy as np

from fusiontrack_cli.atomic import atomic_path
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.media.images import IMAGE_SUFFIXES, list_files
from fusiontrack_cli.media.source import pixels_of
from fusiontrack_cli.runs.files import Mark
from fusiontrack_cli.runs.formats import Summary, TrackSummary
from fusiontrack_cli.runs.job import Job

VERSION = 2
TRACKER = "tracker/"


class Position(msgspec.Struct, frozen=True):
    """frame, time: the last that was written. parts: as `Renderer` has them. inputs: their `fingerprints`."""

    frame: int
    time: float
    marks: dict[str, Mark]
    parts: list[int]
    inputs: dict[str, int]
    version: int = VERSION


class Checkpoint(msgspec.Struct, frozen=True):
    position: Position
    summary: Summary
    tracker: dict[str, np.ndarray]

    def save(self, path: Path) -> None:
        position, summary = (np.frombuffer(msgspec.json.encode(x), np.uint8) for x in (self.position, self.summary))
        arrays = {TRACKER + name: array for name, array in self.tracker.items()}
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, position=position, summary=summary, **arrays)


def load_checkpoint(path: Path, job: Job) -> Checkpoint | None:
    if not path.exists():
        return None
    try:
        with np.load(path, allow_pickle=False) as saved:
            position = msgspec.json.decode(saved["position"].tobytes(), type=Position)
            if position.version > VERSION:
                raise InputError(f"{path}: a newer FusionTrack wrote it. Upgrade, or start again with --force.")
            tracker = {name.removeprefix(TRACKER): saved[name] for name in saved if name.startswith(TRACKER)}
            checkpoint = Checkpoint(position, _summary(saved["summary"], position.version), tracker)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, msgspec.DecodeError):
        raise InputError(f"{path}: it is damaged. Start again with --force.") from None
    for role, fingerprint in fingerprints(job).items():
        if position.inputs.get(role) != fingerprint:
            raise InputError(f"{job.name}: its {role} has changed since the run stopped. Start again with --force.")
    return checkpoint


def _summary(stored: np.ndarray, version: int) -> Summary:
    """Version 1 has a table of floats, one row to a track. The tracker's state has a format number of its own."""
    if version > 1:
        return msgspec.json.decode(stored.tobytes(), type=Summary)
    return Summary(
        {
            int(id_): TrackSummary(int(kind), int(first_frame), int(last_frame), first_time, last_time, int(frames))
            for id_, kind, first_frame, last_frame, first_time, last_time, frames in stored.tolist()
        }
    )


def fingerprints(job: Job) -> dict[str, int]:
    """Quick checksums of the files that the results depend on. Copying a file does not change its own."""
    paths = {
        "source": pixels_of(Path(job.source)) if job.source else None,
        "file of detections": job.detections,
        "model": Path(job.options.model) if Path(job.options.model).is_absolute() else None,
    }
    return {role: _fingerprint(path) for role, path in paths.items() if path is not None}


def _fingerprint(path: Path) -> int:
    if path.is_dir():
        images = list_files(path, IMAGE_SUFFIXES)
        return zlib.crc32(os.fsencode("".join(f"{image.name}/{image.stat().st_size}/" for image in images)))
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(1 << 20)
        file.seek(max(0, size - (1 << 20)))
        return zlib.crc32(head + file.read() + str(size).encode())
