"""Exporting a function of tensors by watching it run on a few examples of different sizes.

PyTorch's own exporter reasons about shapes symbolically, which takes it far longer than a first use may.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import BaseTorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fusiontrack_cli.tracking.export.graph import Graph, Value
from fusiontrack_cli.tracking.export.operators import RULES, SIZED
from fusiontrack_cli.tracking.export.runtime import Example, Function

_PLACEMENT = {"dtype", "device", "layout", "pin_memory", "memory_format"}


@dataclass(frozen=True)
class _Call:
    operator: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing here is compiled, and importing the compiler takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        operator, kwargs = func.overloadpacket.__name__, kwargs or {}
        if operator not in RULES:
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        result = func(*args, **kwargs)
        self.calls.append(_Call(operator, args, {k: v for k, v in kwargs.items() if k not in _PLACEMENT}, result))
        return result


class _Translator:
    """Goes through the examples' calls side by side. Each method takes one item for each example."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.graph = Graph(np.array([example.counts for example in examples]))
        self.values = {
            id(tensor): self.graph.input(name, tensor.dtype, _shapes([each.inputs[name] for each in examples]))
            for name, tensor in examples[0].inputs.items()
        }
        scalars = _shapes([torch.zeros(())] * len(examples))
        self.settings = {
            tuple(each.settings[name] for each in examples): self.graph.input(name, torch.float32, scalars)
            for name in examples[0].settings
        }

    def translate(self, calls: Sequence[_Call]) -> None:
        first = calls[0]
        if isinstance(first.result, bool):
            return  # a branch
        leaves = zip(*(_leaves([call.args, *call.kwargs.values()]) for call in calls), strict=True)
        if not any(map(self.varies, leaves)):
            return  # a constant
        if first.operator not in RULES:
            raise NotImplementedError(f"there is no rule for {first.operator}")
        several = not isinstance(first.result, Tensor)
        results = list(zip(*(call.result if several else [call.result] for call in calls), strict=True))
        outs = [Value("", tensors[0].dtype, _shapes(tensors)) for tensors in results]
        args = self.argument([call.args for call in calls], first.operator in SIZED)
        kwargs = {name: self.argument([call.kwargs[name] for call in calls]) for name in first.kwargs}
        try:
            made = RULES[first.operator](self.graph, outs if several else outs[0], *args, **kwargs)
        except TypeError:
            raise NotImplementedError(f"the rule for {first.operator} lacks an argument") from None
        for tensors, out, value in zip(results, outs, made if several else [made], strict=True):
            self.values[id(tensors[0])] = replace(out, name=value) if isinstance(value, str) else value

    def varies(self, items: Sequence[Any]) -> bool:
        return id(items[0]) in self.values if isinstance(items[0], Tensor) else len(set(items)) > 1

    def argument(self, items: Sequence[Any], sized: bool = False) -> Any:
        first = items[0]
        if isinstance(first, tuple | list):
            return [self.argument(parts, sized) for parts in zip(*items, strict=True)]
        if isinstance(first, Tensor):
            if id(first) not in self.values and not all(torch.equal(first, item) for item in items):
                raise NotImplementedError("a tensor was made outside PyTorch's operators")
            return self.values.get(id(first)) or self.graph.constant(first)
        if not self.varies(items) or (sized and isinstance(first, int)):
            return first
        if tuple(items) not in self.settings:
            raise NotImplementedError("a number was worked out from a size or a setting")
        return self.settings[tuple(items)]


def _leaves(tree: Any) -> list[Any]:
    return [leaf for item in tree for leaf in _leaves(item)] if isinstance(tree, tuple | list) else [tree]


def _shapes(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.array([tensor.shape for tensor in tensors], np.int64)


@torch.inference_mode()
def export(function: Function, examples: Sequence[Example]) -> bytes:
    """The serialised graph. It takes the tensors, the settings and "counts", and its results' names start with "out.".

    With n counts it needs n + 2 examples, in which each setting has values of its own. A branch on a tensor's value
    goes the way that it went in the examples. What can't be exported raises NotImplementedError.
    """
    traces, outputs = [], []
    for example in examples:
        # Under any function mode, PyTorch's attention layers leave their fused path.
        with BaseTorchFunctionMode(), _Recorder() as recorder:
            outputs.append(function(example.inputs, example.settings))
        traces.append(recorder.calls)
    if len({tuple(call.operator for call in trace) for trace in traces}) > 1:
        raise NotImplementedError("the examples take different paths")

    translator = _Translator(examples)
    for calls in zip(*traces, strict=True):
        translator.translate(calls)
    results = {f"out.{name}": translator.argument([each[name] for each in outputs]) for name in outputs[0]}
    return translator.graph.serialize(results)
