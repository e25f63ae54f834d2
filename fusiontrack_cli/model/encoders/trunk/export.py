"""Translating the traced trunk into an int8 graph for ONNX Runtime.

Maps are channels-last throughout and every stored activation has a nominal scale of 1, so the graph holds no
transposes and needs no optimising when it is loaded.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn
from torch.nn import functional as F

from fusiontrack_cli.model.encoders.trunk import detr, detr_decoder
from fusiontrack_cli.model.encoders.trunk.quantize import Encoding, quantize_layer

_RUNTIME_OPS = {
    "DynamicQuantizeMatMul",
    "MatMulIntegerToFloat",
    "MultiHeadAttention",
    "NhwcMaxPool",
    "QLinearAdd",
    "QLinearConv",
}
_ONE = torch.tensor(1.0)


class GraphBuilder:
    """An ONNX graph in the making."""

    def __init__(self) -> None:
        self.graph = helper.make_graph([], "trunk", [], [])

    def input(self, name: str, element_type: int) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, None))
        return name

    def output(self, name: str, element_type: int = TensorProto.FLOAT) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, element_type, None))

    def op(self, kind: str, *inputs: str | Tensor, **attributes: Any) -> str:
        """Add an operator over named values and constants, and return the name of its result."""
        name = f"{kind}_{len(self.graph.node)}"
        names = [value if isinstance(value, str) else f"{name}_{index}" for index, value in enumerate(inputs)]
        for constant, value in zip(names, inputs, strict=True):
            if isinstance(value, Tensor):
                self.graph.initializer.append(numpy_helper.from_array(value.numpy(), constant))
        domain = "com.microsoft" if kind in _RUNTIME_OPS else ""
        self.graph.node.append(helper.make_node(kind, names, [name], name, domain=domain, **attributes))
        return name

    def serialize(self) -> bytes:
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=8).SerializeToString()


def _zero(encoding: Encoding) -> Tensor:
    return torch.tensor(encoding.zero, dtype=torch.uint8)


class _Exporter(GraphBuilder):
    """Walks the trace. A node's value is held as uint8, as float or both, and converted when a user needs the other."""

    def __init__(self, trunk: Any, ranges: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.trunk = trunk
        self.encodings = {name: Encoding.of_range(calibrated) for name, calibrated in ranges.items()}
        self.stored: dict[fx.Node, str] = {}
        self.floats: dict[fx.Node, str] = {}
        functions: dict[object, Callable[..., None]] = {
            detr.normalize: self.normalize,
            detr.positions_of: self.positions_of,
            detr.to_tokens: self.to_tokens,
            detr.to_grid: self.to_grid,
            detr.attend: self.attend,
            detr_decoder.blank_queries: self.blank_queries,
            operator.add: self.add,
            F.relu: self.relu,
            F.max_pool2d: self.max_pool,
        }
        layers: dict[type, Callable[..., None]] = {
            nn.Conv2d: self.conv,
            nn.Linear: self.linear,
            nn.LayerNorm: self.layer_norm,
        }
        for node in trunk.traced().nodes:
            if node.op == "call_function":
                functions[node.target](node, *node.args, **node.kwargs)
            elif node.op == "call_module":
                layer = trunk.get_submodule(node.target)
                layers[type(layer)](node, layer, *node.args)
            elif node.op == "get_attr" and node.target not in ("mean", "std"):  # `normalize` reads those itself
                self.floats[node] = self.op("Identity", trunk.get_parameter(node.target))
            elif node.op == "placeholder" and node.target == "grid":
                self.floats[node] = self.input("grid", TensorProto.FLOAT)
            elif node.op == "output":
                for result in node.args[0]:
                    self.output(self.as_float(result))

    def as_float(self, node: fx.Node) -> str:
        if node not in self.floats:
            encoding = self.encodings[node.name]
            counts = self.op("DequantizeLinear", self.stored[node], _ONE, _zero(encoding))
            self.floats[node] = self.op("Mul", counts, encoding.step)
        return self.floats[node]

    def as_stored(self, node: fx.Node) -> str:
        if node not in self.stored:
            encoding = self.encodings[node.name]
            counts = self.op("Mul", self.floats[node], 1 / encoding.step)
            self.stored[node] = self.op("QuantizeLinear", counts, _ONE, _zero(encoding))
        return self.stored[node]

    def result_encoding(self, node: fx.Node) -> Encoding:
        """A ReLU after an int8 operator is free: the operator writes in the ReLU's range, which starts at zero."""
        user = next(iter(node.users))
        return self.encodings[user.name if user.target is F.relu else node.name]

    def normalize(self, node: fx.Node, *_: fx.Node) -> None:
        """Pixels are uint8 already. They arrive padded, with each 2×2 block as 12 channels."""
        mean, std = self.trunk.mean.repeat(4), self.trunk.std.repeat(4)
        self.encodings[node.name] = Encoding(step=1 / std, zero=0, mean=torch.zeros(12), offset=-mean / std)
        self.stored[node] = self.input("pixels", TensorProto.UINT8)

    def conv(self, node: fx.Node, layer: Any, x: fx.Node) -> None:
        source, result = self.encodings[x.name], self.result_encoding(node)
        weight, stride, padding = layer.weight, layer.stride, layer.padding
        if x.target is detr.normalize:  # 7×7 over pixels is 4×4 over blocks, and 12 channels suit the kernels better
            blocks = F.pad(weight, (0, 1, 0, 1)).view(-1, 3, 4, 2, 4, 2)
            weight, stride, padding = blocks.permute(0, 3, 5, 1, 2, 4).flatten(1, 3), (1, 1), (0, 0)
        integers, scale, bias = quantize_layer(weight.flatten(2), layer.bias, source)
        self.stored[node] = self.op(
            "QLinearConv",
            *(self.stored[x], _ONE, _zero(source)),
            *(integers.view_as(weight), scale / result.step, torch.tensor(0, dtype=torch.int8)),
            *(_ONE, _zero(result), (bias / scale).round().int()),
            strides=stride,
            pads=2 * padding,
            channels_last=1,
        )

    def linear(self, node: fx.Node, layer: nn.Linear, x: fx.Node) -> None:
        """In int8 if its input was calibrated. The decoder's FFNs find their input's range as they run."""
        if source := self.encodings.get(x.name):
            integers, scale, bias = quantize_layer(layer.weight[:, :, None], layer.bias, source)
            operands = (self.as_stored(x), integers[:, :, 0].T, _ONE, scale, _zero(source), "", bias)
            self.floats[node] = self.op("MatMulIntegerToFloat", *operands)
        elif str(node.target).endswith(("fc1", "fc2")):
            unscaled = Encoding(step=torch.ones(layer.in_features), zero=0, mean=torch.zeros(layer.in_features))
            integers, scale, bias = quantize_layer(layer.weight[:, :, None], layer.bias, unscaled)
            self.floats[node] = self.op("DynamicQuantizeMatMul", self.floats[x], integers[:, :, 0].T, scale, "", bias)
        else:
            self.floats[node] = self.op("Add", self.op("MatMul", self.as_float(x), layer.weight.T), layer.bias)

    def add(self, node: fx.Node, a: fx.Node, b: fx.Node) -> None:
        if a in self.floats:
            self.floats[node] = self.op("Add", self.floats[a], self.as_float(b))
            return
        # Calibration made the steps of the terms and of the sum proportional, so one ratio serves all channels.
        result = self.result_encoding(node)
        terms: list[str | Tensor] = []
        for term in (a, b):
            encoding = self.encodings[term.name]
            terms += [self.stored[term], encoding.step[0] / result.step[0], _zero(encoding)]
        self.stored[node] = self.op("QLinearAdd", *terms, _ONE, _zero(result))

    def relu(self, node: fx.Node, x: fx.Node, inplace: bool) -> None:
        if x in self.stored:
            self.stored[node] = self.stored[x]
        elif node.name in self.encodings:  # storing it will clip at zero
            self.floats[node] = self.floats[x]
            self.as_stored(node)
            del self.floats[node]
        else:
            self.floats[node] = self.op("Relu", self.floats[x])

    def max_pool(self, node: fx.Node, x: fx.Node, size: int, stride: int, padding: int, **_: object) -> None:
        geometry = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
        self.stored[node] = self.op("NhwcMaxPool", self.stored[x], **geometry)

    def layer_norm(self, node: fx.Node, layer: nn.LayerNorm, x: fx.Node) -> None:
        self.floats[node] = self.op("LayerNormalization", self.floats[x], layer.weight, layer.bias, epsilon=layer.eps)

    def attend(self, node: fx.Node, *inputs: fx.Node) -> None:
        self.floats[node] = self.op("MultiHeadAttention", *map(self.as_float, inputs), num_heads=detr.HEADS)

    def blank_queries(self, node: fx.Node, tokens: fx.Node) -> None:
        self.floats[node] = self.op("Identity", detr_decoder.blank_queries(torch.zeros(1)))

    def positions_of(self, node: fx.Node, grid: fx.Node) -> None:
        self.floats[node] = self.input("positions", TensorProto.FLOAT)

    def to_tokens(self, node: fx.Node, grid: fx.Node) -> None:
        self.floats[node] = self.op("Reshape", self.as_float(grid), torch.tensor([0, -1, detr.DIM]))

    def to_grid(self, node: fx.Node, tokens: fx.Node, like: fx.Node) -> None:
        self.floats[node] = self.op("Reshape", self.floats[tokens], self.op("Shape", self.as_float(like)))


def export_int8(trunk: detr.DetrTrunk, ranges: Mapping[str, Tensor]) -> bytes:
    """The serialised graph of a trunk whose batch norm is folded, given the ranges of `benchmarks/recalibrate.py`.

    takes:   "pixels" (1, h/2 + 3, w/2 + 3, 12) uint8 and "positions" (h/32 * w/32, DIM)
    returns: the trunk's three maps as (1, height, width, channels) float32
    """
    return _Exporter(trunk, ranges).serialize()


def export_decoder(decoder: detr_decoder.DetrDecoder) -> bytes:
    """takes: "grid" (1, h/32, w/32, DIM) and "positions";  returns: as `DetrDecoder.forward`"""
    return _Exporter(decoder, {}).serialize()
