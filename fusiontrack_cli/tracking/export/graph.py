"""An ONNX graph whose shapes follow the numbers of tracks and objects."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from onnx import helper, numpy_helper
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph. shapes: (examples, ndim), its shape in each example that was traced."""

    name: str
    dtype: torch.dtype
    shapes: np.ndarray

    @property
    def ndim(self) -> int:
        return self.shapes.shape[1]

    def size(self, dim: int) -> int:
        """The length of an axis that never changes."""
        if np.ptp(self.shapes[:, dim]):
            raise NotImplementedError("an operator needs an axis of fixed length")
        return int(self.shapes[0, dim])


def element_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)


def _broadcast_alike(first: tuple[Value, ...], second: tuple[Value, ...]) -> bool:
    def meetings(values: tuple[Value, ...], example: int) -> np.ndarray:
        indices = (np.arange(value.shapes[example].prod()).reshape(value.shapes[example]) for value in values)
        return np.array([index.ravel() for index in np.broadcast_arrays(*indices)])

    try:
        return all(np.array_equal(meetings(first, n), meetings(second, n)) for n in range(len(first[0].shapes)))
    except ValueError:
        return False


class Graph:
    """Each operator costs about a microsecond however little it does, so none is added twice or kept unused.

    counts: (examples, n), the numbers on which shapes depend. The graph takes them as "counts", with a 1 after them.
    """

    def __init__(self, counts: np.ndarray) -> None:
        self._counts = np.column_stack([counts, np.ones(len(counts), np.int64)])
        self._inputs: dict[str, torch.dtype] = {"counts": torch.int64}
        self._constants: dict[tuple[Any, ...], Any] = {}
        self._nodes: dict[str, Any] = {}
        self._before_reshape: dict[str, Value] = {}
        self.unexpanded: dict[str, Value] = {}

    def input(self, name: str, dtype: torch.dtype, shapes: np.ndarray) -> Value:
        self._inputs[name] = dtype
        return Value(name, dtype, shapes)

    def constant(self, tensor: Tensor) -> Value:
        array = tensor.detach().numpy()
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant{len(self._constants)}")
        return Value(self._constants[key].name, tensor.dtype, np.array([array.shape] * len(self._counts), np.int64))

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Add an operator over values, names and constants, and return the names of its results."""
        names = [self._name(value) for value in inputs]
        key = repr((kind, names, attributes))
        if key not in self._nodes:
            results = [f"{kind}{len(self._nodes)}.{index}" for index in range(outputs)]
            self._nodes[key] = helper.make_node(kind, names, results, **attributes)
        return list(self._nodes[key].output)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def cast(self, value: Any, dtype: torch.dtype) -> Value:
        """A value or a number as that type."""
        if not isinstance(value, Value):
            return self.constant(torch.tensor(value, dtype=dtype))
        if value.dtype == dtype:
            return value
        return self.elementwise("Cast", Value("", dtype, value.shapes), value, to=element_type(dtype))

    def shape(self, shapes: np.ndarray) -> Any:
        """The shape that was (examples, ndim) in the examples, as a linear function of the counts."""
        if not np.ptp(shapes, axis=0).any():
            return torch.tensor(shapes[0])
        factors = np.linalg.lstsq(self._counts, shapes)[0].round().astype(np.int64)
        if (self._counts @ factors != shapes).any():
            raise NotImplementedError("a shape is not linear in the counts")
        return self.op("MatMul", "counts", torch.from_numpy(factors))

    def unshaped(self, value: Value) -> Value:
        """The value before any reshaping."""
        return self._before_reshape.get(value.name, value)

    def reshape(self, value: Value, shapes: np.ndarray) -> Value:
        source = self.unshaped(value)
        if np.array_equal(source.shapes, shapes):
            return source
        varies = np.ptp(shapes, axis=0) > 0
        inferred = varies.sum() == 1 and shapes.all()
        shape = np.where(varies, -1, shapes[0]) if inferred else self.shape(shapes)
        name = self.op("Reshape", source, shape, allowzero=1)
        self._before_reshape[name] = source
        return Value(name, value.dtype, shapes)

    def elementwise(self, kind: str, out: Value, *operands: Value, **attributes: Any) -> Value:
        """An operator that broadcasts. It skips the reshaping of its operands wherever the same elements still meet."""
        for choice in itertools.product(*({self.unshaped(value): 0, value: 0} for value in operands)):
            if choice == operands or _broadcast_alike(choice, operands):
                break
        shapes = np.array([np.broadcast_shapes(*each) for each in zip(*(v.shapes for v in choice), strict=True)], int)
        return self.reshape(Value(self.op(kind, *choice, **attributes), out.dtype, shapes), out.shapes)

    def serialize(self, outputs: dict[str, Value]) -> bytes:
        nodes = [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        needed = {value.name for value in outputs.values()}
        for node in reversed(self._nodes.values()):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)

        def declared(types: dict[str, torch.dtype]) -> list[Any]:
            return [helper.make_tensor_value_info(name, element_type(dtype), None) for name, dtype in types.items()]

        graph = helper.make_graph(
            nodes[::-1],
            "step",
            declared({name: dtype for name, dtype in self._inputs.items() if name in needed}),
            declared({name: value.dtype for name, value in outputs.items()}),
            [constant for constant in self._constants.values() if constant.name in needed],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9).SerializeToString()

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        return (value if isinstance(value, Value) else self.constant(torch.as_tensor(value))).name
