"""Keeping a GPU busy on a file: frames are scaled in threads and encoded in batches, ahead of the frame step."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from fusiontrack_cli.tracking.frames import Picture
from fusiontrack_cli.tracking.observer import Observed, Observer

BATCH, THREADS = 8, 4
T = TypeVar("T")


def observe_ahead(
    observer: Observer,
    frames: Iterable[Picture],
    previous: Observed,
    due: Callable[[float], bool],
    device: torch.device,
) -> Iterator[Observed]:
    """Observe frames of one size on a stream of their own. due: as a `KeyframeScheduler` has it"""
    stream = torch.cuda.Stream(device)

    def scale(chosen: list[Picture]) -> torch.Tensor:
        pixels = [observer.pixels(frame) for frame in chosen]
        images = torch.empty(BATCH, *pixels[0].shape, dtype=torch.uint8, pin_memory=True)
        np.stack(pixels + pixels[-1:] * (BATCH - len(pixels)), out=images.numpy())
        return images

    def launch(
        every: list[Observed], chosen: list[Picture], images: Future | None
    ) -> tuple[list[Observed], torch.cuda.Event]:
        nonlocal previous
        with torch.cuda.stream(stream):
            keyframes = observer.several(chosen, images.result(), previous) if images else []
            observed = {item.number: item for item in keyframes}
            previous = keyframes[-1] if keyframes else previous
            return [observed.get(item.number, item) for item in every], stream.record_event()

    with ThreadPoolExecutor(THREADS) as pool:
        scaling = (
            (every, chosen, pool.submit(scale, chosen) if chosen else None)
            for every, chosen in _batches(frames, due, previous.time)
        )
        for items, done in _ahead(itertools.starmap(launch, _ahead(scaling, THREADS)), 1):
            torch.cuda.current_stream(device).wait_event(done)
            yield from items


def _batches(
    frames: Iterable[Picture], due: Callable[[float], bool], last: float
) -> Iterator[tuple[list[Observed], list[Picture]]]:
    """Runs of frames, not yet observed, each with its keyframes: BATCH at most."""
    every: list[Observed] = []
    chosen: list[Picture] = []
    for frame in frames:
        every.append(Observed(frame.number, frame.time))
        if due(frame.time - last):
            chosen.append(frame)
            last = frame.time
        if len(chosen) == BATCH:
            yield every, chosen
            every, chosen = [], []
    if every:
        yield every, chosen


def _ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """The same items, each drawn `count` items before it is needed."""
    waiting: deque[T] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting
