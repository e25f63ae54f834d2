"""The frame step for given boxes, as two graphs: one for every frame, and one for the newborn."""

from dataclasses import fields
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from fusiontrack_cli.model.config import TrackingConfig
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.pair_features import NEIGHBOURS
from fusiontrack_cli.model.queries import Detections, Observation
from fusiontrack_cli.model.rows import FIXED_SHAPES, pack
from fusiontrack_cli.tracking.export.runtime import Arrays, Example, Runner, load
from fusiontrack_cli.tracking.given import as_columns
from fusiontrack_cli.tracking.manager import Births, Manager
from fusiontrack_cli.tracking.report import tabulate
from fusiontrack_cli.tracking.step import MAX_BIRTHS, step
from fusiontrack_cli.tracking.tracklets import Tracklets

EXAMPLES = ((2, 3), (3, 3), (2, 5), (5, 7), (3, NEIGHBOURS + 1), (7, NEIGHBOURS + 3))
"""The numbers of tracks and objects that are traced."""
THRESHOLDS = ("birth", "conf", "debut", "nms_iou", "duplicate_iou", "claim", "max_lost", "patience")
SCENE = ("size", "elapsed", "camera", "cut")


def is_exported(model: FusionTrack, device: torch.device) -> bool:
    """Whether given boxes go to `GivenStep`.

    A graph holds a copy of the weights, so a model in training is left out. The papers' models take no given boxes.
    """
    return device.type == "cpu" and not (model.training or model.config.dab or FIXED_SHAPES.get())


def observed_inputs(observation: Observation) -> Arrays:
    """A frame's inputs to `GivenStep`, from given boxes that were observed with their pixels."""
    given = {f"given.{field.name}": getattr(observation.objects, field.name) for field in fields(Detections)}
    return _arrays(given | {name: getattr(observation, name) for name in SCENE})


def inputs_without_pixels(table: np.ndarray, elapsed: float, signature_dim: int) -> Arrays:
    """The same, from `as_table`'s boxes alone. With a few objects, a detour through PyTorch would be felt."""
    return {
        **{f"given.{name}": array for name, array in as_columns(table, signature_dim).items()},
        "size": np.zeros((1, 2), np.float32),
        "elapsed": np.array([elapsed], np.float32),
        "camera": np.array([[1, 0, 0, 0]], np.float32),
        "cut": np.zeros(1, bool),
    }


class GivenStep:
    """`adopt`, `step` and `tabulate` for one video. The graphs are loaded at the first frame."""

    def __init__(self, model: FusionTrack, config: TrackingConfig) -> None:
        self._model, self._max_tracks = model, config.max_tracks
        # The manager takes the larger of the two, which is a branch, and the examples' debut is the larger.
        config = msgspec.structs.replace(config, debut=max(config.debut, config.conf))
        self._settings = {name: getattr(config, name) for name in THRESHOLDS if getattr(config, name) is not None}

    @cached_property
    def _graphs(self) -> list[Runner]:
        model, names = self._model, list(self._settings)
        blank = Tracklets.none(model, 1, torch.device("cpu"))
        functions = {"follow": partial(_follow, model, blank), "born": partial(_born, model)}
        return load(model, functions, partial(_examples, model, blank, names), self._settings)

    def __call__(self, frame: Arrays, tracklets: Tracklets | Arrays, number: int) -> tuple[Arrays, np.ndarray]:
        """The tracklets after the frame, named as by `Tracklets.tensors`, and their table."""
        follow, born = self._graphs
        before = tracklets if isinstance(tracklets, dict) else _arrays(tracklets.tensors())
        counts = _counts(before["alive"].shape[1], frame["given.valid"].shape[1])
        after = follow(frame | before | {"number": np.array([number], np.int64)}, counts)
        births = {name: after.pop(name) for name in ("births.born", "births.keys", "births.shown")}

        if births["births.born"].any():
            given = {name: array for name, array in frame.items() if name not in SCENE}
            newborn = _packed(given | births, births["births.born"], MAX_BIRTHS, given["given.scores"])
            newborn = born(frame | newborn, _counts(0, newborn["births.born"].shape[1]))
            after = {name: np.concatenate([array, newborn[name]], 1) for name, array in after.items()}
        if not after["alive"].all() or after["alive"].shape[1] > self._max_tracks:
            after = _packed(after, after["alive"], self._max_tracks, -after["lost"])
        table = after.pop("table")[0]
        table[:, :2] = after["keys"].view(np.float32).reshape(-1, 2)
        return after, table


def _arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def _counts(tracks: int, objects: int) -> tuple[int, ...]:
    """Every length in the step is a sum of multiples of these."""
    neighbours = min(NEIGHBOURS, objects)
    return tracks, objects, neighbours, tracks * neighbours


def _packed(rows: Arrays, mask: np.ndarray, limit: int, priority: np.ndarray) -> Arrays:
    index = pack(torch.from_numpy(mask), limit, torch.from_numpy(priority))[0].numpy()
    return {name: array.take(index, 1) for name, array in rows.items()}


class _Deferring(Manager):
    """Keeps the births from `step`, whose shapes would otherwise depend on them."""

    deferred: Births

    def births(self, *args: Any, **kwargs: Any) -> Births:
        self.deferred = births = super().births(*args, **kwargs)
        return Births(torch.zeros_like(births.born), births.keys, births.shown)


def _follow(model: FusionTrack, like: Tracklets, inputs: dict[str, Tensor], settings: Any) -> dict[str, Tensor]:
    """Every track lives on in the examples, so the graph leaves the rows of those that end in place."""
    config = TrackingConfig(**{"patience": None, "max_tracks": 2**31} | settings)
    manager, observation = _Deferring(config, inputs["number"]), given_observation(model, inputs)
    after = step(model, manager, observation, like.filled(inputs)).after
    return _tabulated(model, after, observation) | {f"births.{name}": t for name, t in vars(manager.deferred).items()}


def _born(model: FusionTrack, inputs: dict[str, Tensor], _: Any) -> dict[str, Tensor]:
    observation = given_observation(model, inputs)
    newborn = Tracklets.born(model, observation.objects, inputs["births.keys"], inputs["births.shown"])
    return _tabulated(model, newborn, observation)


def given_observation(model: FusionTrack, inputs: dict[str, Tensor]) -> Observation:
    given = Detections(*(inputs[f"given.{field.name}"] for field in fields(Detections)))
    return Observation(model.decoder.adopt(given), None, *(inputs[name] for name in SCENE))


def _tabulated(model: FusionTrack, tracklets: Tracklets, observation: Observation) -> dict[str, Tensor]:
    """ONNX can't read an integer's bits as floats, so the table's key columns are left for the caller to fill."""
    keyless = tracklets.replace(keys=torch.zeros_like(tracklets.xyxy[..., :2]).flatten(1))
    return tracklets.tensors() | {"table": tabulate(model, keyless, observation)[None]}


def _examples(model: FusionTrack, blank: Tracklets, thresholds: list[str]) -> list[Example]:
    examples = []
    for index, (tracks, objects) in enumerate(EXAMPLES):
        zeros = partial(torch.zeros, 1, objects)
        given = Detections(zeros().bool(), zeros(), zeros().long(), zeros(4), zeros(model.config.signature_dim))
        scene = torch.zeros(1, 2), torch.zeros(1), torch.zeros(1, 4), torch.tensor([False])
        inputs = blank.padded(tracks).replace(alive=torch.ones(1, tracks, dtype=torch.bool)).tensors()
        inputs |= given.tensors("given.") | dict(zip(SCENE, scene, strict=True))
        inputs |= {"number": torch.tensor([1]), "births.keys": zeros().long(), "births.shown": zeros().bool()}
        settings = {name: (1 + rank) / 16 + index / 256 for rank, name in enumerate(thresholds)}
        examples.append(Example(inputs, settings, _counts(tracks, objects)))
    return examples
