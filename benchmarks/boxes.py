"""Tracking from detections alone, beside the `trackers` package's ByteTrack, which this needs installed.

python benchmarks/boxes.py [--model default] [--objects 10 --objects 200]

The times are the process's CPU time, on one thread.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import supervision as sv
import torch
import typer
from trackers import ByteTrackTracker

from fusiontrack_cli import Tracker

WARM_UP, BLOCK = 10, 10


def crowd(objects: int, frames: int, stay: float, seed: int = 0) -> list[sv.Detections]:
    """Boxes that drift over a 1080p picture. Each is replaced by a new one after `stay` frames on average."""
    random = np.random.default_rng(seed)
    corners, speeds = random.uniform(0, (1920, 1000), (objects, 2)), random.normal(0, 1, (objects, 2))
    result = []
    for _ in range(frames):
        replaced = random.random((objects, 1)) < 1 / stay
        corners = np.where(replaced, random.uniform(0, (1920, 1000), (objects, 2)), corners + speeds)
        xyxy = np.hstack([corners, corners + np.array([30, 80])]) + random.normal(0, 1, (objects, 4))
        result.append(sv.Detections(xyxy, confidence=np.full(objects, 0.9)))
    return result


def milliseconds(updates: list[Callable[[sv.Detections], Any]], frames: list[sv.Detections]) -> np.ndarray:
    """(updates, frames). They take turns, a block of frames each, so that other load falls on all alike."""
    times = np.zeros((len(updates), len(frames)))
    for first in range(0, len(frames), BLOCK):
        for row, update in zip(times, updates, strict=True):
            for index, detections in enumerate(frames[first : first + BLOCK], first):
                start = time.process_time()
                update(detections)
                row[index] = time.process_time() - start
    return 1000 * times


def main(model: str = "default", objects: list[int] = (10, 200), frames: int = 300) -> None:  # type: ignore[assignment]
    torch.set_num_threads(1)
    print("| objects | scene | ByteTrack, ms | FusionTrack, ms | speed over ByteTrack | by the medians |")
    print("|---|---|---|---|---|---|")
    for count in objects:
        for scene, stay in (("steady", np.inf), ("each stays 10 s", 300)):
            tracker = Tracker(model, "cpu")
            updates = [ByteTrackTracker().update, lambda found, tracker=tracker: tracker.update(None, detections=found)]
            times = milliseconds(updates, crowd(count, WARM_UP + frames, stay))[:, WARM_UP:]
            (peer, ours), medians = times.mean(1), np.median(times, 1)
            print(f"| {count} | {scene} | {peer:.2f} | {ours:.2f} | {peer / ours:.2f}× | {np.divide(*medians):.2f}× |")


if __name__ == "__main__":
    typer.run(main)
