"""The text of each result format."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fusiontrack_cli.data.mot import mot_rows
from fusiontrack_cli.data.tracks import Tracks

COLUMNS = ("frame", "time", "id", "class", "left", "top", "width", "height", "score")
FORMULA_STARTS = tuple("=+-@\t\r")
"""A spreadsheet would take a cell that starts with one of these for a formula."""
SUMMARY = ".summary.csv"
SUMMARY_COLUMNS = ("id", "class", "first_frame", "last_frame", "first_seen", "last_seen", "duration", "frames")


@dataclass(frozen=True)
class Format:
    """`rows` gives one frame's lines from its tracks and the class names."""

    suffix: str
    rows: Callable[[Tracks, Sequence[str]], str]
    header: str = ""


def _records(tracks: Tracks, names: Sequence[str]) -> Iterator[tuple]:
    """In the order of COLUMNS, and rounded as in the MOT file."""
    columns = tracks.ids.tolist(), tracks.classes.tolist(), tracks.xyxy.tolist(), tracks.scores.tolist()
    for id_, kind, (left, top, right, bottom), score in zip(*columns, strict=True):
        box = (round(value, 2) for value in (left, top, right - left, bottom - top))
        yield tracks.frame, round(tracks.time, 4), id_, names[kind], *box, round(score, 3)


def _csv(rows: Iterable[Sequence]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _as_text(names: Sequence[str]) -> list[str]:
    return [f"'{name}" if name.startswith(FORMULA_STARTS) else name for name in names]


def unguarded(cell: str) -> str:
    """A name in a CSV file, without the apostrophe that keeps it from being a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _csv_rows(tracks: Tracks, names: Sequence[str]) -> str:
    return _csv(_records(tracks, _as_text(names)))


def _json_rows(tracks: Tracks, names: Sequence[str]) -> str:
    return "".join(json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in _records(tracks, names))


def _cvat_rows(tracks: Tracks, names: Sequence[str]) -> str:
    """Ground truth in MOT17's columns. The class is a line number in `labels.txt`."""
    rows = zip(_records(tracks, names), tracks.classes.tolist(), strict=True)
    return _csv((frame, id_, *box, 1, kind + 1, 1.0) for (frame, _, id_, _, *box, _), kind in rows)


FORMATS = {
    "mot": Format(".txt", lambda tracks, _: mot_rows(tracks)),
    "csv": Format(".csv", _csv_rows, _csv([COLUMNS])),
    "jsonl": Format(".jsonl", _json_rows),
    "cvat": Format(".cvat.zip", _cvat_rows),
}


@dataclass
class Summary:
    """For each ID: its class, first frame, last frame, first time, last time and number of frames."""

    tracks: dict[int, list[float]] = field(default_factory=dict)

    def add(self, tracks: Tracks) -> None:
        for id_, kind in zip(tracks.ids.tolist(), tracks.classes.tolist(), strict=True):
            row = self.tracks.setdefault(id_, [kind, tracks.frame, 0, tracks.time, 0, 0])
            row[2], row[4], row[5] = tracks.frame, tracks.time, row[5] + 1

    def to_array(self) -> np.ndarray:
        """(tracks, 7), the ID first."""
        return np.array([[id_, *row] for id_, row in self.tracks.items()], np.float64).reshape(-1, 7)

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Summary":
        return cls({int(id_): row for id_, *row in array.tolist()})

    def to_csv(self, class_names: Sequence[str]) -> str:
        names = _as_text(class_names)
        rows = (
            (id_, names[int(kind)], int(first), int(last), *(round(t, 4) for t in (came, went, went - came)), int(seen))
            for id_, (kind, first, last, came, went, seen) in sorted(self.tracks.items())
        )
        return _csv([SUMMARY_COLUMNS, *rows])
