"""Running a function of tensors as a CUDA graph, which replays its hundreds of small kernels in one call."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

P = ParamSpec("P")
T = TypeVar("T")
KEPT_GRAPHS = 4
FIXED_SHAPES = ContextVar("FIXED_SHAPES", default=False)
"""Set while code runs for a CUDA graph, in which no shape or branch may depend on a value."""


def map_tensors(function: Callable[[Tensor], Any], tree: T) -> T:
    """Apply a function to every tensor in nested tuples and dataclasses."""
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, tuple):
        return tuple(map_tensors(function, item) for item in tree)  # type: ignore[return-value]
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return type(tree)(**{name: map_tensors(function, value) for name, value in vars(tree).items()})
    return tree


def to_host(tensors: dict[str, Tensor], device: torch.device) -> dict[str, np.ndarray]:
    """From a GPU, all the copies are queued, and then waited for once."""
    copies = {name: tensor.to("cpu", non_blocking=device.type == "cuda") for name, tensor in tensors.items()}
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
    return {name: tensor.numpy() for name, tensor in copies.items()}


class Graphed(Generic[P, T]):
    """On CUDA, one graph for each set of input shapes; its outputs hold until the next call. Elsewhere, a plain call.

    Inputs may be on the host, and are moved to the device.
    """

    def __init__(self, function: Callable[P, T], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[Any, tuple[list[Tensor], torch.cuda.CUDAGraph, T]] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        if self._device.type != "cuda":
            return self._function(*(args if self._device.type == "cpu" else self._on_device(args)), **kwargs)
        tensors: list[Tensor] = []

        def note(tensor: Tensor) -> tuple[torch.Size, torch.dtype]:
            tensors.append(tensor)
            return tensor.shape, tensor.dtype

        key = map_tensors(note, args)
        with torch.cuda.device(self._device):
            if key not in self._graphs:
                if len(self._graphs) == KEPT_GRAPHS:
                    torch.cuda.synchronize()
                    del self._graphs[next(iter(self._graphs))]
                self._graphs[key] = self._capture(args)
            inputs, graph, outputs = self._graphs[key]
            _copy(inputs, tensors)
            graph.replay()
        return outputs

    def _on_device(self, args: Any) -> Any:
        return map_tensors(lambda tensor: tensor.to(self._device, copy=True).contiguous(), args)

    def _capture(self, args: Any) -> tuple[list[Tensor], torch.cuda.CUDAGraph, T]:
        function: Callable[..., T] = self._function
        inputs: list[Tensor] = []
        static, graph, stream = self._on_device(args), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        map_tensors(inputs.append, static)
        token = FIXED_SHAPES.set(True)
        try:
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):  # a first run compiles kernels and makes plans, which a capture can't
                function(*static)
            # A stream of its own gives the graph its own cuBLAS workspace, so two graphs can run side by side.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                outputs = function(*static)
        finally:
            FIXED_SHAPES.reset(token)
        return inputs, graph, outputs


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    """Tensors of one kind are copied by a single kernel."""
    kinds = defaultdict(list)
    for target, source in zip(targets, sources, strict=True):
        kinds[source.dtype, source.is_cuda and source.stride() == target.stride()].append((target, source))
    for pairs in kinds.values():
        torch._foreach_copy_([target for target, _ in pairs], [source for _, source in pairs], non_blocking=True)
