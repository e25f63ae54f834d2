"""How long N commands at once take, against N times one alone. The aim is at most 1.1.

python benchmarks/sharing.py DATA [--repeats 3]

Each command is `track` on TUD-Stadtmitte under its defaults, start-up included. Run it on idle cores.
"""

import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import typer
from timing import FUSIONTRACK, timed

COUNTS = (1, 2, 4)


def at_once(video: Path, count: int) -> float:
    """The seconds until the last command ends."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(count) as pool:
        commands = [[*FUSIONTRACK, "track", video, "-o", Path(folder, str(number))] for number in range(count)]
        return max(seconds for seconds, _ in pool.map(timed, commands))


def main(data: Path, repeats: int = 3) -> None:
    video = data / "video/val/TUD-Stadtmitte"
    at_once(video, 1)  # fills the caches
    rounds = [[at_once(video, count) for count in COUNTS] for _ in range(repeats)]
    medians = [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]
    print("| commands at once | seconds | over N times one |\n|---|---|---|")
    for count, seconds in zip(COUNTS, medians, strict=True):
        print(f"| {count} | {seconds:.1f} | {seconds / (count * medians[0]):.2f} |")


if __name__ == "__main__":
    typer.run(main)
