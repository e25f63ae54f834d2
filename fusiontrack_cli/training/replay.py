"""The track branch's training pass as a CUDA graph: its many small kernels take longer to launch than to run."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from fusiontrack_cli.runtime.graphs import Graphed
from fusiontrack_cli.tracking.camera import ReferenceFrame
from fusiontrack_cli.tracking.tracklets import Tracklets
from fusiontrack_cli.training.batches import Batch
from fusiontrack_cli.training.criterion import Carried, Criterion

TRUTH_ROWS, DETECTION_ROWS = 192, 48
"""Batches are padded to multiples of these, so that a few graphs serve them all."""


def can_replay(criterion: Criterion) -> bool:
    """Hungarian matching and talking to other processes happen on the host, so they can't be in a graph."""
    stage, scale, config = criterion.stage, criterion.scale, criterion.model.config
    on_host = stage.trains != "tracking" or stage.teaching.hungarian_births or config.decoder == "shared"
    return stage.teaching.rows is not None and not on_host and scale.parts == 1 and not scale.checkpointing


class Replay:
    """Gives a window's losses, and sets the parameters' gradients."""

    def __init__(self, criterion: Criterion, parameters: list[nn.Parameter], device: torch.device) -> None:
        self._criterion, self._parameters, self._device = criterion, parameters, device
        self._graphed = Graphed(self._gradients, device)

    def __call__(self, batch: Batch, frames: slice, carried: Carried) -> tuple[dict[str, Tensor], Carried]:
        window = batch.window(frames, self._device)
        detections = window.detections and window.detections.padded_to_multiple(DETECTION_ROWS, dim=2)
        window = replace(window, truth=window.truth.padded_to_multiple(TRUTH_ROWS, dim=2), detections=detections)
        terms, gradients, carried = self._graphed(window, carried if carried.tracklets else self._start(window))
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        return {name: loss.clone() for name, loss in terms.items()}, carried

    def _start(self, window: Batch) -> Carried:
        """No tracks and no earlier frame, in the shapes that later windows carry."""
        model, filmed = self._criterion.model, len(window.whole_body)
        rows = self._criterion.stage.teaching.rows or 1
        tracklets = Tracklets.none(model, len(window.size), self._device).padded(rows)
        return Carried(tracklets, ReferenceFrame.blank(filmed) if filmed and model.config.camera_motion else None)

    def _gradients(self, window: Batch, carried: Carried) -> tuple[dict[str, Tensor], list[Tensor | None], Carried]:
        terms, carried = self._criterion(window, carried)
        gradients = torch.autograd.grad(torch.stack(list(terms.values())).sum(), self._parameters, allow_unused=True)
        whole: list[Tensor | None] = [
            None if gradient is None else gradient.clone(memory_format=torch.contiguous_format)
            for gradient in gradients
        ]
        return {name: loss.detach() for name, loss in terms.items()}, whole, carried
