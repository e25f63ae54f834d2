"""Finding labelled videos in MOTChallenge's folder layout."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.mot import read_detections
from fusiontrack_cli.data.seqinfo import read_seqinfo
from fusiontrack_cli.data.spans import spans_of
from fusiontrack_cli.data.truth import GroundTruth, read_ground_truth
from fusiontrack_cli.errors import InputError

GT, NAMES, DET = Path("gt/gt.txt"), Path("gt/labels.txt"), Path("det/det.txt")
_MOT17_COPY = re.compile(r"-(DPM|FRCNN|SDP)$")


@dataclass(frozen=True, eq=False)
class LabelledSequence:
    """One video with its labels and detections, which are read when first used.

    pixels: what `media.source.open_source` takes, or None if there are only boxes
    fps, size (width, height), length (frames): None where unknown
    partial: the labels may cover only some of the frames, so the rest is not scored
    classes: the names that class indices refer to, if not the labels' own
    """

    name: str
    folder: Path
    pixels: Path | None = None
    fps: float | None = None
    size: tuple[int, int] | None = None
    length: int | None = None
    partial: bool = False
    classes: list[str] | None = None

    @property
    def has_labels(self) -> bool:
        return (self.folder / GT).is_file()

    @cached_property
    def truth(self) -> GroundTruth:
        if not self.has_labels:
            return GroundTruth.of(Boxes.of())
        truth = read_ground_truth(self.folder / GT, self.length, self.name.startswith("MOT20"), self._image_numbers())
        return truth if self.classes is None else truth.with_classes(self.classes)

    def _image_numbers(self) -> list[int]:
        """CVAT gives an image with a number for a name that number as its frame, even 0 or 301 for the first."""
        if self.pixels != self.folder or (self.folder / "seqinfo.ini").exists() or not (self.folder / NAMES).exists():
            return []
        numbers = sorted(int(path.stem) for path in self.folder.glob("img1/*") if re.fullmatch(r"\d{6,15}", path.stem))
        return [] if numbers == list(range(1, len(numbers) + 1)) else numbers

    @property
    def targets(self) -> Boxes:
        """What is scored and trained on. Every box has an ID and an area; classes index `class_names`."""
        return self.truth.targets

    @property
    def ignored(self) -> Boxes:
        """What is neither object nor background in training."""
        return self.truth.ignored

    @property
    def class_names(self) -> list[str]:
        return self.truth.class_names

    @cached_property
    def detections(self) -> Boxes | None:
        return read_detections(self.folder / DET, self.length) if (self.folder / DET).is_file() else None

    @property
    def scored_frames(self) -> range:
        """The whole video or, if `partial`, from the first label to the last."""
        if self.length is not None and not self.partial:
            return range(1, self.length + 1)
        rows = self.truth.rows
        return range(int(rows.frames.min(initial=max(rows.last_frame, 1))), rows.last_frame + 1)

    def labelled_spans(self, gap: float = 2.0) -> list[range]:
        """The stretches that are safe to train on: `gap` seconds with no label at all may be unlabelled video."""
        return spans_of(np.unique(self.truth.rows.frames), max(1, gap * (self.fps or 30)))


def open_sequence(folder: Path) -> LabelledSequence:
    info = read_seqinfo(folder)
    images = folder / info.image_folder
    has_images = images.is_dir() and any(images.iterdir())  # CVAT exports an empty img1/
    pixels = folder if has_images or (folder / "video.mp4").is_file() else None
    name = folder.name if folder.name not in ("", "..") else folder.resolve().name
    return LabelledSequence(name, folder, pixels, info.fps, info.size, info.length, partial=info.length is None)


def is_sequence(folder: Path) -> bool:
    return any((folder / part).exists() for part in (GT, DET, "seqinfo.ini", "img1", "video.mp4"))


def find_sequences(folder: str | Path, one_copy: bool = False) -> list[LabelledSequence]:
    """The sequence that `folder` is, or those that it holds, by name.

    one_copy: keep one of the three copies (-DPM, -FRCNN, -SDP) that MOT17 has of each video.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    folders = [folder] if is_sequence(folder) else sorted(filter(is_sequence, filter(Path.is_dir, folder.iterdir())))
    if not folders:
        raise InputError(f"{folder}: it holds no sequence. A sequence is a folder with {GT}, and img1/ or video.mp4.")
    if one_copy:
        frcnn_last = sorted(folders, key=lambda path: path.name.endswith("-FRCNN"))
        folders = sorted({_MOT17_COPY.sub("", path.name): path for path in frcnn_last}.values())
    return [open_sequence(path) for path in folders]
