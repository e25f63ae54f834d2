"""Frames a second on a GPU, every frame through the encoder, with the frames already decoded.

    python benchmarks/gpu.py [--video FILE] [MODEL ...]

A model is a shipped name, a weights file, or a recipe, whose network is then timed with random weights. On a GPU
the tracker runs with fixed shapes, so its speed depends neither on the weights nor on the number of people.
"""

import argparse
import itertools
import math
import time

import numpy as np
import torch

from fusiontrack_cli.data.synthetic.scenes import Scene
from fusiontrack_cli.model.loading.checkpoint import load_model, shipped_models
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.tracking.frames import ArrayPicture, input_size
from fusiontrack_cli.tracking.tracker import Tracker
from fusiontrack_cli.training.recipe import read_recipe

FPS, DISTINCT = 30, 48


def pictures(video: str | None, size: tuple[int, int]) -> list[np.ndarray]:
    if video is None:
        scene = Scene(0)
        return [ArrayPicture(1, 0, scene.draw(n / FPS)).rgb(size) for n in range(DISTINCT)]
    from fusiontrack_cli.media.source import open_source

    return [frame.rgb(size) for frame in itertools.islice(open_source(video), DISTINCT)]


def rate(tracker: Tracker, pixels: list[np.ndarray], count: int, read_ahead: bool) -> float:
    frames = (ArrayPicture(n + 1, n / FPS, p) for n, p in zip(range(count), itertools.cycle(pixels + pixels[::-1])))
    tracker.reset()
    start = time.perf_counter()
    tracked = sum(1 for _ in tracker.follow(frames, read_ahead=read_ahead))
    return tracked / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "fusiontrack-paper"])
    parser.add_argument("--video", help="by default, a generated scene")
    args = parser.parse_args()
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for name in args.models:
        trained = name in shipped_models() or name.endswith(".safetensors")
        model = load_model(name) if trained else FusionTrack(read_recipe(name).model).eval()
        size = (1920, 1080) if model.config.encoder == "frozen" else (1333, 800)
        tracker, pixels = Tracker(model, "cuda", rate=math.inf), pictures(args.video, size)
        for read_ahead, count in ((True, 800), (False, 200)):
            rate(tracker, pixels, 16, read_ahead)
            seen = "×".join(map(str, input_size(size, tracker.pipeline.config.size)))
            mode = "a file" if read_ahead else "frame by frame"
            fps = rate(tracker, pixels, count, read_ahead)
            print(f"{name}, {size[0]}×{size[1]} seen at {seen}, {mode}: {fps:.0f} fps", flush=True)


if __name__ == "__main__":
    main()
