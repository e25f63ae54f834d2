"""Seconds and peak memory of each command and of the Python API, on a small input and a large one.

python benchmarks/commands.py DATA [--detector YOLO.onnx] [--only NAME]

The small one is TUD-Stadtmitte. The large one is four seconds of MOT20-01, four times side by side: 4K, with about
200 people in view. `scaling` tracks the small one, and then ten copies of it end to end.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product
from pathlib import Path

import numpy as np
import typer
from timing import FUSIONTRACK, timed

from fusiontrack_cli.data.seqinfo import seqinfo_text
from fusiontrack_cli.data.sequences import GT
from fusiontrack_cli.media.source import open_source
from fusiontrack_cli.media.writer import VideoWriter

TILE, SIZE = (1920, 1080), 736
SKIPPED, FRAMES = 230, 100
API = """
import sys, av
from fusiontrack_cli import Tracker
tracker = Tracker(size=int(sys.argv[2]))
for frame in av.open(sys.argv[1]).decode(video=0):
    tracker.update(frame.to_ndarray(format="rgb24"), frame.time)
"""


def tiled(sequence: Path, folder: Path) -> Path:
    source, size = open_source(sequence), (2 * TILE[0], 2 * TILE[1])
    (folder / GT).parent.mkdir(parents=True)
    with VideoWriter(folder / "video.mp4", size, source.fps) as video:
        for frame in islice(source, SKIPPED, SKIPPED + FRAMES):
            video.write(np.tile(frame.rgb(TILE), (2, 2, 1)))
    rows = np.loadtxt(sequence / GT, delimiter=",")
    rows[:, 0] -= SKIPPED
    rows = rows[(rows[:, 0] > 0) & (rows[:, 0] <= FRAMES)]
    rows[:, 2:6] *= TILE[0] / source.size[0]
    corners = enumerate(product((0, TILE[0]), (0, TILE[1])))
    copies = [rows + np.array([0, 1000 * index, x, y, 0, 0, 0, 0, 0]) for index, (x, y) in corners]
    np.savetxt(folder / GT, np.vstack(copies), "%.10g", ",")
    (folder / "seqinfo.ini").write_text(seqinfo_text(folder.name, source.fps, FRAMES, size))
    return folder


def repeated(sequence: Path, path: Path, times: int) -> Path:
    source = open_source(sequence)
    with VideoWriter(path, source.size, source.fps, quick=True) as video:
        for frame in (frame for _ in range(times) for frame in source):
            video.write(frame.yuv())
    return path


def commands(sequence: Path, size: int, out: Path, detector: Path | None) -> dict[str, list[object]]:
    """In an order in which each finds what it reads. `viz` draws the latest run."""
    plain = [*FUSIONTRACK, "track", sequence, "-o", out, "--force"]
    track = [*plain, "--size", size]
    score = [*FUSIONTRACK, "eval", "--data", sequence, "--results", out]
    tune = [*FUSIONTRACK, "finetune", sequence, "--size", size, "-o", out / "tuned.safetensors"]
    places = ["--line", "a=300,0 300,480", "--zone", "b=0,0 600,400"]
    own = {"track --no-video --detector best.onnx": [*plain, "--no-video", "--detector", detector]} if detector else {}
    return own | {
        "track --no-video": [*track, "--no-video"],
        "track": track,
        "Tracker.update": [sys.executable, "-c", API, sequence / "video.mp4", size],
        "count": [*FUSIONTRACK, "count", out, *places],
        "eval --results": score,
        "eval --results --report": [*score, "--report", out / "report.html"],
        "viz tracks": [*FUSIONTRACK, "viz", "tracks"],
        "viz attention maps": [*FUSIONTRACK, "viz", "attention", "maps", "--frames", 10],
        "finetune --minutes 1": [*tune, "--minutes", 1],
    }


def row(name: str, costs: list[tuple[float, float]]) -> None:
    print(f"| `{name}` |", *(f"{seconds:.1f} | {megabytes:,.0f} |" for seconds, megabytes in costs), flush=True)


def main(data: Path, detector: Path | None = None, only: list[str] | None = None) -> None:
    small = data / "video/val/TUD-Stadtmitte"
    # A child's peak memory starts at its parent's, so another process makes the videos.
    with tempfile.TemporaryDirectory() as temporary, ProcessPoolExecutor(1) as maker:
        scratch, costs = Path(temporary), {}
        large = maker.submit(tiled, data / "video/train/MOT20-01", scratch / "MOT20-4K").result()
        for sequence, size in ((small, SIZE), (large, 2 * SIZE)):
            for name, command in commands(sequence, size, scratch / f"out-{size}", detector).items():
                if not only or name in only or name == "track --no-video":
                    costs.setdefault(name, []).append(timed(command))
        print("| command | small, s | MB | large, s | MB |\n|---|---|---|---|---|")
        for name, both in costs.items():
            row(name, both)
        if not only or "scaling" in only:
            print("\n| | once, s | MB | ten times, s | MB |\n|---|---|---|---|---|")
            videos = [maker.submit(repeated, small, scratch / f"{times}.mp4", times).result() for times in (1, 10)]
            row("track", [timed([*FUSIONTRACK, "track", video, "-o", scratch / video.stem]) for video in videos])


if __name__ == "__main__":
    typer.run(main)
