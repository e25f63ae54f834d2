"""Running exported functions in ONNX Runtime. Their graphs are built on first use and cached."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fusiontrack_cli.model.network import FusionTrack

Arrays = dict[str, np.ndarray]
Function = Callable[[dict[str, Tensor], dict[str, float]], dict[str, Tensor]]
"""From named tensors and named settings to named tensors."""
Runner = Callable[[Arrays, tuple[int, ...]], Arrays]
"""A function with its settings bound. It also takes the counts that the arrays' shapes follow."""

KEPT_PLANS = 256
"""A session keeps a plan of its memory for each size of input. It is replaced after this many, so memory stays flat."""
_FILES = sorted(path for part in ("model/*.py", "tracking/**/*.py") for path in Path(__file__).parents[2].glob(part))
SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()
"""Read on import, so that it is of the code that runs."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    inputs: dict[str, Tensor]
    settings: dict[str, float]
    counts: tuple[int, ...]


def load(
    model: FusionTrack,
    functions: Mapping[str, Function],
    examples: Callable[[], list[Example]],
    settings: dict[str, float],
) -> list[Runner]:
    """A runner for each function of the model. One that uses an operator without a rule stays in PyTorch."""
    digest = _digest(model, settings)
    return [_runner(f"{name}-{digest}", each, examples, settings) for name, each in functions.items()]


def _digest(model: FusionTrack, settings: dict[str, float]) -> str:
    """Of all that a graph depends on. The settings' values are its inputs, and the encoder is not in it."""
    digest = hashlib.sha256(repr((SOURCE, torch.__version__, model.config, list(settings))).encode())
    for part in (model.decoder, model.memory, model.motion):
        for tensor in (*part.parameters(), *part.buffers()):
            digest.update(tensor.detach().contiguous().numpy().data)
    return digest.hexdigest()[:24]


def _runner(name: str, function: Function, examples: Callable[[], list[Example]], settings: dict[str, float]) -> Runner:
    from fusiontrack_cli.model.onnx_runtime import cached_graph

    def build() -> bytes:
        from fusiontrack_cli.tracking.export.tracing import export

        return export(function, examples())

    try:
        return cached_graph(name, build, partial(_Session, settings=settings))
    except NotImplementedError as error:
        _log.debug("%s stays in PyTorch: %s.", name, error)
        return partial(_eager, function, settings)


class _Session:
    def __init__(self, graph: Path | bytes, settings: dict[str, float]) -> None:
        self._graph = graph.read_bytes() if isinstance(graph, Path) else graph
        self._settings = {name: np.array(value, np.float32) for name, value in settings.items()}
        self._open()
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]
        self._names = [name.removeprefix("out.") for name in self._outputs]

    def __call__(self, arrays: Arrays, counts: tuple[int, ...]) -> Arrays:
        if len(self._planned) > KEPT_PLANS:
            self._open()
        self._planned.add(counts)
        arrays = arrays | self._settings | {"counts": np.array([*counts, 1], np.int64)}
        results = self._session.run(self._outputs, {name: arrays[name] for name in self._inputs})
        return dict(zip(self._names, results, strict=True))

    def _open(self) -> None:
        from fusiontrack_cli.model.onnx_runtime import open_session

        # With more threads, ScatterND's updates of one row race.
        self._session = open_session(self._graph, threads=1, plan_memory=True)
        self._planned: set[tuple[int, ...]] = set()


def _eager(function: Function, settings: dict[str, float], arrays: Arrays, _: tuple[int, ...]) -> Arrays:
    outputs = function({name: torch.from_numpy(array) for name, array in arrays.items()}, settings)
    return {name: tensor.contiguous().numpy() for name, tensor in outputs.items()}
