"""Building an ONNX graph from expressions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
ROW_DIMENSION = "n"

# Anything but a `Tensor` becomes a constant. ONNX has no type promotion: an `int` is int64, and a `float` is float64.
type Operand = Tensor | ArrayLike


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. Each operation on it adds a node."""

    graph: GraphBuilder
    name: str

    def apply(self, operator: str, *operands: Operand, **attributes: Any) -> Tensor:
        """The first output of `operator`, with this tensor as its first input."""
        return self.graph.add_node(operator, self, *operands, **attributes)

    def cast(self, dtype: DTypeLike) -> Tensor:
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def take(self, indices: ArrayLike, axis: int = 0) -> Tensor:
        return self.apply("Gather", np.array(indices, np.int64), axis=axis)

    def slice(self, start: int, stop: int, axis: int) -> Tensor:
        return self.apply("Slice", [start], [stop], [axis])

    def insert_axis(self, axis: int) -> Tensor:
        return self.apply("Unsqueeze", [axis])

    def replace_where(self, condition: Tensor, replacement: Operand) -> Tensor:
        return condition.apply("Where", replacement, self)

    def fill_missing(self, replacement: Operand) -> Tensor:
        return self.replace_where(self.apply("IsNaN"), replacement)

    def __add__(self, other: Operand) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        """For integers, the quotient is truncated."""
        return self.apply("Div", other)

    def __and__(self, other: Tensor) -> Tensor:
        return self.apply("And", other)

    def __or__(self, other: Tensor) -> Tensor:
        return self.apply("Or", other)

    def __invert__(self) -> Tensor:
        return self.apply("Not")


class GraphBuilder:
    def __init__(self, proto: GraphProto, reserved_names: Iterable[str]) -> None:
        """Appends to `proto`. No internal tensor gets one of `reserved_names`, the inputs' and outputs' names."""
        self._proto = proto
        self._reserved_names = frozenset(reserved_names)
        self._counter = count()

    def add_input(self, name: str, element_type: int, description: str) -> Tensor:
        self._proto.input.append(helper.make_tensor_value_info(name, element_type, [ROW_DIMENSION], description))
        return Tensor(self, name)

    def add_output(self, name: str, tensor: Tensor, element_type: int, shape: Sequence[int | str]) -> None:
        self._proto.node.append(helper.make_node("Identity", [tensor.name], [name]))
        self._proto.output.append(helper.make_tensor_value_info(name, element_type, shape))

    def add_constant(self, value: ArrayLike) -> Tensor:
        name = self._create_name("constant")
        self._proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return Tensor(self, name)

    def add_node(self, operator: str, *operands: Operand, output_count: int = 1, **attributes: Any) -> Tensor:
        """Return the node's first output."""
        inputs = [(operand if isinstance(operand, Tensor) else self.add_constant(operand)).name for operand in operands]
        outputs = [self._create_name(operator) for _ in range(output_count)]
        self._proto.node.append(helper.make_node(operator, inputs, outputs, **attributes))
        return Tensor(self, outputs[0])

    def _create_name(self, prefix: str) -> str:
        names = (f"{prefix}_{number}" for number in self._counter)
        return next(name for name in names if name not in self._reserved_names)


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    first, *others = tensors
    return first.apply("Concat", *others, axis=axis) if others else first


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([tensor.insert_axis(axis) for tensor in tensors], axis)


def multiply_matrices(weights: np.ndarray, tensor: Tensor) -> Tensor:
    return tensor.graph.add_node("MatMul", weights, tensor)
