"""PyTorch's operators in ONNX's terms.

A rule takes the graph, the result (of which only the type and shapes are known), and the operator's arguments.
An argument that a rule does not name is one that it does not support.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fusiontrack_cli.tracking.export.graph import Graph, Value

Rule = Callable[..., Any]
FLOAT, END = torch.float32, 2**62


def _elementwise(kind: str, of_flags: str = "") -> Rule:
    return lambda g, out, *operands: g.elementwise(
        of_flags if out.dtype == torch.bool else kind, out, *(g.cast(value, out.dtype) for value in operands)
    )


def _compare(kind: str) -> Rule:
    def rule(g: Graph, out: Value, a: Value, b: Any) -> Value:
        dtype = torch.promote_types(a.dtype, b.dtype if isinstance(b, Value) else torch.tensor(b).dtype)
        return g.elementwise(kind, out, g.cast(a, dtype), g.cast(b, dtype))

    return rule


def _reduce(kind: str) -> Rule:
    return lambda g, out, x, dim=(), keepdim=False: g.op(
        kind, g.cast(x, out.dtype), np.array(dim, np.int64, ndmin=1), keepdims=keepdim
    )


def _reshape(g: Graph, out: Value, x: Value, *_: Any) -> Value:
    if x.dtype != out.dtype:
        raise NotImplementedError("a tensor is viewed as another type")
    return g.reshape(x, out.shapes)


def _index_select(g: Graph, out: Value, x: Value, dim: int, index: Value) -> Value:
    index = g.unshaped(index)
    shapes = np.column_stack([x.shapes[:, :dim], index.shapes, x.shapes[:, dim % x.ndim + 1 :]])
    return g.reshape(Value(g.op("Gather", x, index, axis=dim), x.dtype, shapes), out.shapes)


def _filled(g: Graph, out: Value, value: Any) -> str:
    return g.op("Expand", g.cast(value, out.dtype), g.shape(out.shapes))


def _where(g: Graph, out: Value, mask: Value, a: Any, b: Any) -> Value:
    return g.elementwise("Where", out, mask, g.cast(a, out.dtype), g.cast(b, out.dtype))


def _clamp(g: Graph, out: Value, x: Value, low: Any = None, high: Any = None) -> Value:
    bounds = [bound for bound in (low, high) if bound is not None]
    return _elementwise("Min" if low is None else "Clip")(g, out, x, *bounds)


def _select(g: Graph, out: Value, x: Value, dim: int, index: int) -> Any:
    """The entries of a short axis, such as a box's edges, are mostly all wanted, and one operator gives them."""
    if np.ptp(x.shapes[:, dim]) or x.size(dim) > 4:
        return g.op("Gather", x, index, axis=dim)
    shapes = x.shapes.copy()
    shapes[:, dim] = 1
    if x.size(dim) > 1:
        x = Value(g.ops("Split", x.size(dim), x, [1] * x.size(dim), axis=dim % x.ndim)[index], x.dtype, shapes)
    return g.reshape(x, out.shapes)


def _asinh(g: Graph, out: Value, x: Value) -> str:
    """ONNX Runtime's own is not vectorised. This one's error is absolute, about 1e-7, and x² must not overflow."""
    root = g.op("Sqrt", g.op("Add", g.op("Mul", x, x), 1.0))
    return g.op("Mul", g.op("Sign", x), g.op("Log", g.op("Add", g.op("Abs", x), root)))


def _slice(g: Graph, out: Value, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return g.op("Slice", x, [start or 0], [END if end is None else end], [dim], [step])


def _split(g: Graph, out: list[Value], x: Value, sizes: Any, dim: int = 0) -> list[str]:
    return g.ops("Split", len(out), x, [part.size(dim) for part in out], axis=dim)


def _stack(g: Graph, out: Value, parts: list[Value], dim: int = 0) -> str:
    shapes = out.shapes.copy()
    shapes[:, dim] = 1
    return g.op("Concat", *(g.reshape(g.cast(part, out.dtype), shapes) for part in parts), axis=dim)


def _transpose(g: Graph, out: Value, x: Value, first: int, second: int) -> str:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return g.op("Transpose", x, perm=order)


def _pad(g: Graph, out: Value, x: Value, pad: list[int]) -> str:
    return g.op("Pad", x, pad[::2] + pad[1::2], "", [-1 - axis for axis in range(len(pad) // 2)])


def _topk(g: Graph, out: list[Value], x: Value, k: Any, dim: int = -1, largest: bool = True) -> list[str]:
    return g.ops("TopK", 2, x, g.shape(out[0].shapes[:, [dim]]), axis=dim, largest=largest)


def _argsort(g: Graph, out: Value, x: Value, dim: int = -1, descending: bool = False, stable: bool = True) -> str:
    return _topk(g, [out], x, None, dim, descending)[1]


def _scatter(g: Graph, out: Value, x: Value, dim: int, index: Value, source: Any) -> str:
    source = source if isinstance(source, Value) else _filled(g, replace(index, dtype=x.dtype), source)
    return g.op("ScatterElements", x, index, source, axis=dim)


def _scatter_reduce(g: Graph, out: Value, x: Value, dim: int, index: Value, source: Value, reduction: str) -> Value:
    """Only of whole rows, by an index that was expanded along them. That is many times faster than by elements."""
    rows = g.unexpanded.get(index.name)
    if rows is None or dim != 1 or x.ndim != 3 or x.size(0) != 1 or rows.size(2) != 1 or reduction != "amax":
        raise NotImplementedError("scatter_reduce has a rule for the maxima of rows alone")
    operands = [g.reshape(value, value.shapes[:, 1:]) for value in (x, rows, source)]
    return g.reshape(replace(operands[0], name=g.op("ScatterND", *operands, reduction="max")), out.shapes)


def _expand(g: Graph, out: Value, x: Value, _: Any) -> Any:
    name = x.name if np.array_equal(x.shapes, out.shapes) else _filled(g, out, x)
    g.unexpanded[name] = x
    return name


def _bucketize(g: Graph, out: Value, x: Value, edges: Value) -> str:
    above = g.op("Greater", g.op("Unsqueeze", x, [-1]), edges)
    return g.op("ReduceSum", g.cast(replace(x, name=above, dtype=torch.bool), out.dtype), [-1], keepdims=False)


def _linear(g: Graph, out: Value, x: Value, weight: Value, *bias: Value) -> Value:
    rows = x.shapes[:, :-1].prod(1)
    product = g.op("Gemm", g.reshape(x, np.column_stack([rows, x.shapes[:, -1]])), weight, *bias, transB=1)
    return g.reshape(Value(product, FLOAT, np.column_stack([rows, out.shapes[:, -1]])), out.shapes)


def _layer_norm(g: Graph, out: Value, x: Value, _: Any, weight: Value, bias: Value, eps: float = 1e-5) -> Value:
    source = g.unshaped(x) if np.array_equal(g.unshaped(x).shapes[:, -1:], x.shapes[:, -1:]) else x
    name = g.op("LayerNormalization", source, weight, bias, axis=-weight.ndim, epsilon=eps)
    return g.reshape(replace(source, name=name), out.shapes)


def _attention(g: Graph, out: Value, queries: Value, keys: Value, values: Value) -> str:
    logits = g.op("Mul", g.op("MatMul", queries, _transpose(g, keys, keys, -1, -2)), keys.size(-1) ** -0.5)
    return g.op("MatMul", g.op("Softmax", logits), values)


def _lstm_cell(g: Graph, out: list[Value], x: Value, state: list[Value], *weights: Value) -> list[str]:
    terms = (g.op("Gemm", value, *weights[side::2], transB=1) for side, value in enumerate((x, state[0])))
    write, forget, new, read = g.ops("Split", 4, g.op("Add", *terms), axis=1, num_outputs=4)
    kept = g.op("Mul", g.op("Sigmoid", forget), state[1])
    cell = g.op("Add", kept, g.op("Mul", g.op("Sigmoid", write), g.op("Tanh", new)))
    return [g.op("Mul", g.op("Sigmoid", read), g.op("Tanh", cell)), cell]


SIZED: dict[str, Rule] = {
    **dict.fromkeys(
        ["view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"],
        _reshape,
    ),
    **dict.fromkeys(["zeros", "zeros_like", "new_zeros"], lambda g, out, *_: _filled(g, out, 0)),
    **dict.fromkeys(["full", "full_like"], lambda g, out, _, value: _filled(g, out, value)),
    "topk": _topk,
    "ones_like": lambda g, out, _: _filled(g, out, 1),
    "expand": _expand,
    "arange": lambda g, out, _: g.op("Range", 0, g.op("Squeeze", g.shape(out.shapes)), 1),
}
"""These take a shape, which they read off their result, so it may change from one example to the next."""

RULES: dict[str, Rule] = SIZED | {
    **dict.fromkeys(["alias", "clone", "detach", "to"], lambda g, out, x, *_: g.cast(x, out.dtype)),
    **{
        name: _elementwise(name.title())
        for name in ("abs", "exp", "log", "neg", "reciprocal", "relu", "sigmoid", "sin")
    },
    "bitwise_not": _elementwise("BitwiseNot", "Not"),
    "asinh": _asinh,
    "expm1": lambda g, out, x: g.op("Mul", g.op("Tanh", g.op("Mul", x, 0.5)), g.op("Add", g.op("Exp", x), 1.0)),
    "add": _elementwise("Add", "Or"),
    "sub": _elementwise("Sub"),
    "mul": _elementwise("Mul", "And"),
    "div": _elementwise("Div"),
    "pow": _elementwise("Pow"),
    "remainder": _elementwise("Mod"),
    "maximum": _elementwise("Max", "Or"),
    "minimum": _elementwise("Min", "And"),
    "bitwise_or": _elementwise("BitwiseOr", "Or"),
    **dict.fromkeys(["bitwise_and", "bitwise_and_"], _elementwise("BitwiseAnd", "And")),
    "eq": _compare("Equal"),
    "gt": _compare("Greater"),
    "ge": _compare("GreaterOrEqual"),
    "lt": _compare("Less"),
    "le": _compare("LessOrEqual"),
    "hypot": lambda g, out, a, b: g.op("Sqrt", g.op("Add", g.op("Mul", a, a), g.op("Mul", b, b))),
    "lerp": lambda g, out, a, b, weight: g.op("Add", a, g.op("Mul", g.op("Sub", b, a), weight)),
    "addcmul": lambda g, out, a, b, c: g.op("Add", a, g.op("Mul", b, c)),
    **dict.fromkeys(["clamp", "clamp_min"], _clamp),
    "where": _where,
    "masked_fill": lambda g, out, x, mask, value: _where(g, out, mask, value, x),
    "sum": _reduce("ReduceSum"),
    "mean": _reduce("ReduceMean"),
    "all": _reduce("ReduceMin"),
    **dict.fromkeys(["amax", "any"], _reduce("ReduceMax")),
    "linalg_vector_norm": lambda g, out, x, order, *args: _reduce(f"ReduceL{order:g}")(g, out, x, *args),
    "argmax": lambda g, out, x, dim: g.op("ArgMax", x, axis=dim, keepdims=False),
    "max": lambda g, out, x, dim: [
        RULES[name](g, part, x, dim) for name, part in zip(("amax", "argmax"), out, strict=True)
    ],
    "argsort": _argsort,
    "bucketize": _bucketize,
    "slice": _slice,
    **dict.fromkeys(["split", "split_with_sizes"], _split),
    "select": _select,
    "unbind": lambda g, out, x, dim=0: [_select(g, part, x, dim, index) for index, part in enumerate(out)],
    "index_select": _index_select,
    "embedding": lambda g, out, table, index: g.op("Gather", table, index),
    "gather": lambda g, out, x, dim, index: g.op("GatherElements", x, index, axis=dim),
    "scatter": _scatter,
    "scatter_reduce": _scatter_reduce,
    "cat": lambda g, out, parts, dim=0: g.op("Concat", *(g.cast(part, out.dtype) for part in parts), axis=dim),
    "stack": _stack,
    "repeat": lambda g, out, x, repeats: g.op("Tile", x, repeats),
    "pad": _pad,
    "transpose": _transpose,
    "permute": lambda g, out, x, order: g.op("Transpose", x, perm=[axis % x.ndim for axis in order]),
    "matmul": lambda g, out, a, b: g.op("MatMul", a, b),
    "linear": _linear,
    "layer_norm": _layer_norm,
    "softmax": lambda g, out, x, dim: g.op("Softmax", x, axis=dim),
    "log_softmax": lambda g, out, x, dim: g.op("LogSoftmax", x, axis=dim),
    "scaled_dot_product_attention": _attention,
    "lstm_cell": _lstm_cell,
}
