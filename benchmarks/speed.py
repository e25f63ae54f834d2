"""Speed beside `yolo track` and an earlier FusionTrack: the CPU table and the plot of docs/benchmarks.md.

    python benchmarks/speed.py DATA [--yolo PYTHON] [--before PYTHON] [--only GROUP]... [--slow-frames N] [--repeats N]
        [--plot FILE]

DATA holds video/val, video/sport/val, peers and boxes/peers. Each PYTHON is that of an environment of its own: with
`ultralytics` and `lap`, or with another version of FusionTrack. `yolo track` runs offline, so YOLO11n is untrained and
tracks nobody, which favours it; its HOTA is that of its stored results, which for the football are BoT-SORT's.

Each figure is from a whole command. Its start-up, measured as the same command on one frame, is taken off.
--slow-frames shortens the groups in which the encoder sees every frame, and the timing of `yolo track`.
With --repeats, a group's commands take turns, and each gets its median.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from finding import on_labels
from matplotlib.figure import Figure
from still import still_minute
from timing import timed

from fusiontrack_cli.data.mot import read_results
from fusiontrack_cli.data.sequences import open_sequence
from fusiontrack_cli.evaluation.metrics import score
from fusiontrack_cli.media.source import open_source, pixels_of

YOLO = """
import itertools, os, sys
os.environ["YOLO_OFFLINE"] = "true"
from ultralytics import YOLO
options = dict(stream=True, classes=[0], verbose=False, device="cpu", project=sys.argv[3], {})
for _ in itertools.islice(YOLO("yolo11n.yaml").track(sys.argv[1], **options), int(sys.argv[2])):
    pass
"""
DECODE = """
import itertools, sys, av
for _ in itertools.islice(av.open(sys.argv[1]).decode(video=0), int(sys.argv[2])):
    pass
"""
STREET, SPORT, PETS = "video/val/MOT17-09", "video/sport/val/SNMOT-118", "video/val/PETS09-S2L1"
STORED = {STREET: "boxes/peers/yolo-track-default", SPORT: "peers", PETS: "boxes/peers/yolo-track-default"}


@dataclass(frozen=True)
class Group:
    """runs: each a program and its options. Those of `yolo` and `before` are what the others are compared with"""

    sequence: str
    runs: tuple[str, ...]
    slow: bool = False


USUAL = ("yolo", "before --no-video", "now --no-video")
GROUPS = {
    "street": Group(STREET, (*USUAL, "now --no-video --model fast", "now --no-video --classes all")),
    "video": Group(STREET, ("yolo save=True", "before", "now")),
    "sport": Group(SPORT, USUAL),
    "all": Group(STREET, ("before --no-video --rate all", "now --no-video --rate all"), slow=True),
    "pets": Group(PETS, USUAL, slow=True),
    "still": Group(STREET, ("decoding", "before --no-video", "now --no-video")),
}
NAMES = {"yolo": "yolo track", "before": "earlier track", "now": "fusiontrack track", "decoding": "decoding alone"}


@dataclass(frozen=True)
class Result:
    name: str
    frames: int
    fps: float
    start_up: float
    megabytes: float
    hota: float | None


def command(run: str, video: Path, frames: int, folder: Path, args: argparse.Namespace) -> list[object]:
    program, *options = run.split()
    python = vars(args).get(program, sys.executable)
    if program in ("yolo", "decoding"):
        return [python, "-c", YOLO.format(*options or [""]) if program == "yolo" else DECODE, video, frames, folder]
    end = (frames - 0.5) / open_source(video).fps
    track = [python, "-P", "-m", "fusiontrack_cli", "track", video]  # -P: not the package in the working directory
    return [*track, "--end", f"{end:.4f}", "-o", folder, "--force", "--device", "cpu", *options]


def hota_of(results: Path, sequence: str, frames: int, data: Path) -> float:
    labelled, boxes = open_sequence(data / sequence), read_results(results)
    if (table := results.with_suffix(".summary.csv")).exists():  # the rows don't say which are people
        people = [int(row.split(",")[0]) for row in table.read_text().splitlines() if ",person," in row]
        boxes = boxes[np.isin(boxes.ids, people)]
    boxes = on_labels(labelled, boxes) if sequence == SPORT else boxes
    return score(labelled, boxes, frames=range(1, frames + 1), hota_only=True).hota


def measure(run: str, name: str, video: Path, folder: Path, args: argparse.Namespace) -> Result:
    group, program, length = GROUPS[name], run.split()[0], open_source(video).length
    scored = min(length, args.slow_frames or length) if group.slow else length
    frames = min(length, args.slow_frames or length) if program == "yolo" else scored
    start_up, _ = timed(command(run, video, 1, folder, args))
    seconds, megabytes = timed(command(run, video, frames, folder, args))
    stored = args.data / STORED[group.sequence] / f"{Path(group.sequence).name}.txt"
    results = stored if program == "yolo" else folder / "video.txt"
    hota = None if name == "still" else hota_of(results, group.sequence, scored, args.data)
    label = run.replace(program, NAMES[program], 1)
    return Result(label, frames, (frames - 1) / (seconds - start_up), start_up, megabytes, hota)


def median(results: Sequence[Result]) -> Result:
    figures = ("fps", "start_up", "megabytes")
    return replace(results[0], **{key: float(np.median([vars(each)[key] for each in results])) for key in figures})


def show(name: str, result: Result, done: dict[str, Result]) -> None:
    """done: the group's earlier results, by their program"""
    over = [f"{result.fps / done[other].fps:.2f}×" if other in done else "" for other in ("yolo", "before")]
    hota = "" if result.hota is None else f"{result.hota:.1f}"
    cells = name, f"`{result.name}`", result.frames, f"{result.fps:.1f}", *over, hota
    print("|", *(f"{cell} |" for cell in (*cells, f"{result.start_up:.1f}", f"{result.megabytes:.0f}")), flush=True)


def plot(results: list[Result], video: str, path: Path) -> None:
    figure = Figure((6.4, 3.8), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel="frames a second, on two CPU cores", ylabel="HOTA", title=video)
    for result in results:
        colour = "#d55e00" if result.name.startswith("yolo") else "#0072b2"
        label = result.name.replace(" --no-video", "").replace("fusiontrack track", "FusionTrack")
        axes.plot(result.fps, result.hota, "o", color=colour)
        axes.annotate(label, (result.fps, result.hota), (0, 7), textcoords="offset points", ha="center", color=colour)
    axes.margins(0.22)
    axes.grid(alpha=0.3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--yolo")
    parser.add_argument("--before")
    parser.add_argument("--only", action="append", choices=GROUPS)
    parser.add_argument("--slow-frames", type=int)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    print("| group | command | frames | fps | over the peer | over the earlier | HOTA | start-up, s | peak MB |")
    print("|---" * 9 + "|")
    # A child's peak memory starts at its parent's, so another process makes the still video.
    with tempfile.TemporaryDirectory() as temporary, ProcessPoolExecutor(1) as maker:
        folder = Path(temporary, "results")
        for name in args.only or GROUPS:
            video, done = pixels_of(args.data / GROUPS[name].sequence), {}
            if name == "still":
                video = maker.submit(still_minute, video, Path(temporary, "still.mp4")).result()
            runs = [run for run in GROUPS[name].runs if vars(args).get(run.split()[0], sys.executable)]
            for run in {run.split()[0]: run for run in runs}.values():  # a first run fills the caches
                timed(command(run, video, 2, folder, args))
            rounds = [[measure(run, name, video, folder, args) for run in runs] for _ in range(args.repeats)]
            results = [median(each) for each in zip(*rounds, strict=True)]
            for run, result in zip(runs, results, strict=True):
                show(name, result, done)
                done[run.split()[0]] = result
            if args.plot and name == "street":
                shown = [each for each in results if each is not done.get("before") and "--classes" not in each.name]
                plot(shown, Path(STREET).name, args.plot)


if __name__ == "__main__":
    main()
