"""Writing pictures and videos: checked before any work, and whole or not at all."""

import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from fusiontrack_cli.atomic import atomic_path
from fusiontrack_cli.evaluation.outputs import Outputs, write
from fusiontrack_cli.media.writer import VideoWriter
from fusiontrack_cli.viz.subject import Subject


def reserve(subject: Subject, view: str, moving: bool = False) -> Path:
    """The view's file, if it may be written."""
    path = subject.path(view, ".mp4" if moving else ".png")
    Outputs(path.parent, force=subject.request.force).check([path.name])
    return path


def write_picture(path: Path, rgb: np.ndarray) -> Path:
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "PNG")
    write(path, file.getvalue())
    return path


def write_video(path: Path, pictures: Iterable[tuple[float, np.ndarray]], fps: float, quick: bool = False) -> Path:
    """pictures: each with its time in seconds, and all of one size. One at least.  quick: as `VideoWriter` takes it"""
    rest = iter(pictures)
    began, first = next(rest)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary, VideoWriter(temporary, (first.shape[1], first.shape[0]), fps, quick) as video:
        for time, rgb in chain([(began, first)], rest):
            video.write(rgb, time - began)
    return path
