"""The first half of tracking: from a frame to its objects and its camera motion, before any track is looked at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from fusiontrack_cli.model.config import TrackingConfig
from fusiontrack_cli.model.device import half_precision
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Detections, Observation
from fusiontrack_cli.tracking.camera import Glance, at_rest, motion_through
from fusiontrack_cli.tracking.export.given_step import inputs_without_pixels, is_exported, observed_inputs
from fusiontrack_cli.tracking.frames import Picture, Tick, input_size
from fusiontrack_cli.tracking.given import as_detections
from fusiontrack_cli.tracking.graphs import Graphed, map_tensors
from fusiontrack_cli.tracking.tracklets import LONGEST_BLINK

GIVEN_ROWS = 256
"""On a GPU, given boxes are padded to a multiple of this, so that a few graphs serve all frames."""


@dataclass(frozen=True)
class Observed:
    """A frame after the encoder. One that the encoder skipped has neither observation nor glance.

    given: stands in for the observation where given boxes go to the exported step
    """

    number: int
    time: float
    observation: Observation | None = None
    glance: Glance | None = None
    given: dict[str, np.ndarray] | None = None


def observe(
    model: FusionTrack,
    images: Tensor | None,
    size: Tensor,
    given: Detections | None,
    elapsed: Tensor,
    before: Glance | None,
) -> tuple[Observation, Glance | None]:
    """Observe consecutive frames of one video as a batch.

    images: (frames, height, width, 3) uint8, or None to track boxes alone
    size:   (frames, 2), the source's width and height
    given:  another detector's boxes, in place of ours
    before: the glance at the frame before the first, or None to leave the camera's motion out
    returns: the observation, and the glance at each frame
    """
    features = now = None
    if given is not None:
        objects = model.decoder.adopt(given)
    elif images is not None:
        features = model.encoder(images, size)
        objects = model.detect(features).objects
    else:
        raise ValueError("tracking needs a frame, detections, or both")

    camera, cut = at_rest(len(size), size.device), torch.zeros_like(elapsed, dtype=torch.bool)
    if images is not None:
        objects = objects.replace(signatures=model.describe(images, size, objects.xyxy, features))
        if before is not None:
            camera, cut, now = motion_through(images, size, objects, before)
    return Observation(objects, features, size, elapsed, camera, cut), now


class Observer:
    """Observes frames. `previous`, in its methods, is the last frame that was observed before them."""

    def __init__(self, model: FusionTrack, config: TrackingConfig, device: torch.device) -> None:
        self._model, self._config, self._on_gpu = model, config, device.type == "cuda"
        self._observe = Graphed(self._in_half_precision, device)
        self._device, self._longest_gap = device, min(2 * max(config.max_lost, LONGEST_BLINK), 1e4)

    def pixels(self, frame: Picture) -> np.ndarray:
        """The frame as the encoder takes it."""
        return frame.rgb(input_size(frame.size, self._config.size))

    def one(self, frame: Picture | Tick, table: np.ndarray | None, previous: Observed) -> Observed:
        """table: another detector's boxes, from `as_table`"""
        signature_dim = self._model.config.signature_dim
        exported = table is not None and is_exported(self._model, self._device)
        if table is not None and exported and isinstance(frame, Tick):
            elapsed = min(frame.time - previous.time, self._longest_gap)
            return Observed(frame.number, frame.time, given=inputs_without_pixels(table, elapsed, signature_dim))
        images = None if isinstance(frame, Tick) else torch.from_numpy(self.pixels(frame))[None]
        observed = self([frame], images, previous, None if table is None else as_detections(table, signature_dim))[0]
        if exported and observed.observation is not None:
            return Observed(frame.number, frame.time, None, observed.glance, observed_inputs(observed.observation))
        return observed

    @torch.inference_mode()
    def __call__(
        self,
        frames: Sequence[Picture | Tick],
        images: Tensor | None,
        previous: Observed,
        given: Detections | None = None,
    ) -> list[Observed]:
        """images: (at least as many as the frames, height, width, 3); those left over only keep the shape fixed"""
        times = np.array([previous.time, *(frame.time for frame in frames)])
        numbers = np.ones((len(frames) if images is None else len(images), 3), np.float32)
        numbers[: len(frames), :2] = [(0, 0) if isinstance(frame, Tick) else frame.size for frame in frames]
        numbers[: len(frames), 2] = np.diff(times).clip(max=self._longest_gap)
        if self._on_gpu and given is not None:
            given = given.padded(math.ceil(given.valid.shape[1] / GIVEN_ROWS) * GIVEN_ROWS)
        before = None if images is None or not self._model.config.camera_motion else previous.glance or Glance.blank()
        batch = self._observe(images, torch.from_numpy(numbers), given, before)
        if self._on_gpu:
            batch = map_tensors(Tensor.clone, batch)
        each = [map_tensors(itemgetter(slice(i, i + 1)), batch) for i in range(len(frames))]
        return [Observed(frame.number, frame.time, *item) for frame, item in zip(frames, each, strict=True)]

    def _in_half_precision(
        self, images: Tensor | None, numbers: Tensor, given: Detections | None, before: Glance | None
    ) -> tuple[Observation, Glance | None]:
        with half_precision(numbers.device):
            return observe(self._model, images, numbers[:, :2], given, numbers[:, 2], before)
