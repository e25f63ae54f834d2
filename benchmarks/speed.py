"""Speed beside `yolo track`, on the same videos and cores: the CPU table and the plot of docs/benchmarks.md.

    python benchmarks/speed.py DATA --yolo PYTHON [--plot FILE]

DATA holds video/val and boxes/peers. PYTHON is that of an environment of its own with `ultralytics` and `lap`. It
runs offline, so YOLO11n is untrained and tracks nobody, which favours it; its HOTA is that of its stored results.

Each figure is from a whole command. Its start-up, measured as the same command on a one-frame video, is taken off.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import av
from matplotlib.figure import Figure
from timing import FUSIONTRACK, timed

from fusiontrack_cli.data.mot import read_results
from fusiontrack_cli.data.sequences import LabelledSequence, open_sequence
from fusiontrack_cli.evaluation.metrics import score

YOLO = """
import os, sys
os.environ["YOLO_OFFLINE"] = "true"
from ultralytics import YOLO
options = dict(stream=True, classes=[0], verbose=False, project=sys.argv[2], {})
for _ in YOLO("yolo11n.yaml").track(sys.argv[1], **options):
    pass
"""
# For each video, groups of a peer's run and those of ours that are compared with it.
RUNS = {
    "MOT17-09": [
        ["yolo", "yolo vid_stride=3", "--no-video", "--no-video --model fast", "--no-video --rate all"],
        ["yolo save=True", ""],
    ],
    "PETS09-S2L1": [["yolo", "--no-video"]],
}


@dataclass(frozen=True)
class Result:
    name: str
    fps: float
    start_up: float
    megabytes: float
    hota: float | None


def run(name: str, video: Path, yolo: str, folder: Path) -> tuple[float, float]:
    """The command's seconds and peak megabytes."""
    if name.startswith("yolo"):
        return timed([yolo, "-c", YOLO.format(", ".join(["device='cpu'", *name.split()[1:]])), video, folder])
    return timed([*FUSIONTRACK, "track", video, "-o", folder, "--force", "--device", "cpu", *name.split()])


def first_frame(video: Path, copy: Path) -> Path:
    with av.open(video) as source, av.open(copy, "w") as target:
        packet = next(source.demux(video=0))
        packet.stream = target.add_stream_from_template(packet.stream)
        target.mux(packet)
    return copy


def measure(name: str, sequence: LabelledSequence, data: Path, yolo: str) -> Result:
    video = sequence.folder / "video.mp4"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        short = first_frame(video, folder / "short.mkv")
        start_up = min(run(name, short, yolo, folder)[0] for _ in range(2))
        seconds, megabytes = run(name, video, yolo, folder)
        results = (
            data / f"boxes/peers/yolo-track-default/{sequence.name}.txt"
            if name.startswith("yolo")
            else folder / "video.txt"
        )
        hota = None if "vid_stride" in name else score(sequence, read_results(results), hota_only=True).hota
    label = name.replace("yolo", "yolo track") if name.startswith("yolo") else f"fusiontrack track {name}".strip()
    return Result(label, (sequence.length - 1) / (seconds - start_up), start_up, megabytes, hota)


def plot(results: list[Result], video: str, path: Path) -> None:
    figure = Figure((6.4, 3.8), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel="frames a second, on two CPU cores", ylabel="HOTA", title=video)
    for result in results:
        colour = "#d55e00" if result.name.startswith("yolo") else "#0072b2"
        label = result.name.replace(" --no-video", "").replace("fusiontrack track", "FusionTrack")
        if result.hota is None:
            axes.axvline(result.fps, color=colour, linestyle=":")
            axes.text(result.fps, 0.03, f" {label}\n (speed only)", color=colour, transform=axes.get_xaxis_transform())
        else:
            axes.plot(result.fps, result.hota, "o", color=colour)
            axes.annotate(
                label, (result.fps, result.hota), (0, 7), textcoords="offset points", ha="center", color=colour
            )
    axes.margins(0.22)
    axes.grid(alpha=0.3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--yolo", required=True)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    print("| video | command | fps | over the peer | HOTA | start-up, s | peak MB |\n" + "|---" * 7 + "|")
    tables = []
    for video, groups in RUNS.items():
        for names in groups:
            results: list[Result] = []
            for name in names:
                results.append(
                    result := measure(name, open_sequence(args.data / "video/val" / video), args.data, args.yolo)
                )
                hota = "" if result.hota is None else f"{result.hota:.1f}"
                speed = f"{result.fps:.1f} | {result.fps / results[0].fps:.2f}×"
                cost = f"{result.start_up:.1f} | {result.megabytes:.0f}"
                print(f"| {video} | `{result.name}` | {speed} | {hota} | {cost} |", flush=True)
            tables.append(results)
    if args.plot:
        plot(tables[0], next(iter(RUNS)), args.plot)


if __name__ == "__main__":
    main()
