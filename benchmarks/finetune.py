"""Fine-tune on the first half of a video, and score the second half before and after.

python benchmarks/finetune.py DATA [--minutes 10] [--only cars]

DATA holds video/val/MOT17-09, video/val/PETS09-S2L1 and video/train/MOT17-13. The weights are thrown away, since
two of them have seen validation video.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from timing import FUSIONTRACK

from fusiontrack_cli import Tracker
from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import GT, NAMES, LabelledSequence, open_sequence
from fusiontrack_cli.evaluation.metrics import score
from fusiontrack_cli.media.source import open_source, pixels_of

VIDEOS = {"MOT17-09": "video/val/MOT17-09", "PETS09-S2L1": "video/val/PETS09-S2L1", "cars": "video/train/MOT17-13"}
FRAME, FLAG, CLASS = 0, 6, 7
CAR = 3


def export(sequence: Path, folder: Path, last: int, cars: bool) -> Path:
    """The labels up to a frame, with no seqinfo.ini and no pictures. The cars' are as CVAT would export them."""
    rows = np.loadtxt(sequence / GT, delimiter=",")
    (folder / GT).parent.mkdir(parents=True)
    if cars:
        rows = rows[rows[:, CLASS] == CAR]
        rows[:, [FLAG, CLASS]] = 1
        (folder / NAMES).write_text("car\n")
    np.savetxt(folder / GT, rows[rows[:, FRAME] <= last], "%.10g", ",")
    return folder


def hota(model: str | Path, video: Path, labels: LabelledSequence, frames: range) -> float:
    """As `track` would follow these frames."""
    tracker = Tracker(model, classes=labels.class_names)
    results = Boxes.from_tracks(tracker.follow(open_source(video).frames(frames.start), online=False))
    return score(labels, results, tracker.class_names, frames, hota_only=True).hota


def measure(sequence: Path, cars: bool, model: str, minutes: float, scratch: Path) -> tuple[float, float, float]:
    """HOTA before and after, and the minutes that the command took."""
    video, frames = pixels_of(sequence), open_sequence(sequence).scored_frames
    second, tuned = frames[len(frames) // 2 :], scratch / "tuned.safetensors"
    labels = shutil.make_archive(str(scratch / "first"), "zip", export(sequence, scratch / "a", second.start - 1, cars))
    command = ["finetune", labels, "--video", video, "-o", tuned, "--model", model, "--minutes", minutes]
    begun = time.monotonic()
    subprocess.run([*FUSIONTRACK, *map(str, command)], check=True, stdout=sys.stderr)
    taken = (time.monotonic() - begun) / 60
    truth = open_sequence(export(sequence, scratch / "b", frames.stop, cars) if cars else sequence)
    return hota(model, video, truth, second), hota(tuned, video, truth, second), taken


def main(data: Path, minutes: float = 10, model: str = "default", only: list[str] | None = None) -> None:
    if unknown := set(only or ()) - set(VIDEOS):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose among {', '.join(VIDEOS)}")
    lines, gains = ["| second half of | HOTA before | after | gain | minutes |", "|---|---|---|---|---|"], []
    for name in only or VIDEOS:
        with tempfile.TemporaryDirectory() as scratch:
            before, after, taken = measure(data / VIDEOS[name], name == "cars", model, minutes, Path(scratch))
        lines.append(f"| {name} | {before:.1f} | {after:.1f} | {after - before:+.1f} | {taken:.1f} |")
        gains += [after - before] * (name != "cars")
    if len(gains) > 1:
        lines.append(f"| mean for people | | | {np.mean(gains):+.1f} | |")
    print("\n".join(lines))


if __name__ == "__main__":
    typer.run(main)
