"""An ONNX graph as it is being built."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper, numpy_helper

from scae_jax import InputError


@dataclasses.dataclass(frozen=True)
class Node:
    """An array that the graph computes. Only what a JAX primitive returns has a shape."""

    name: str
    shape: tuple[int, ...] = ()
    dtype: Any = None


Value = Node | np.ndarray


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def integers(values: Any) -> np.ndarray:
    return np.asarray(values, np.int64)


def evaluate(equation: Any, inputs: Sequence[Value]) -> list[np.ndarray]:
    """What a JAX primitive makes of constants."""
    results = equation.primitive.bind(*inputs, **equation.params)
    return [np.asarray(x) for x in jax.tree.leaves(results)]


def unsupported(what: str) -> InputError:
    return InputError(
        f"The model uses JAX's {what}, which scae-jax cannot write as ONNX. "
        "jax.export takes any model."
    )


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}

    def add(self, op: str, inputs: Sequence[Value], **attributes: Any) -> Node:
        return self.add_many(op, inputs, 1, **attributes)[0]

    def add_many(
        self, op: str, inputs: Sequence[Value], count: int, **attributes: Any
    ) -> list[Node]:
        names = [f"{op}_{len(self.nodes)}_{n}" for n in range(count)]
        self.nodes.append(helper.make_node(op, [*map(self._name, inputs)], names, **attributes))
        return [Node(name) for name in names]

    def reshape(self, x: Value, shape: Sequence[int]) -> Node:
        return self.add("Reshape", [x, integers(shape)], allowzero=1)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        axes = [int(axis) for axis in order]
        return x if axes == sorted(axes) else self.add("Transpose", [x], perm=axes)

    def stack(self, xs: Sequence[Value], axis: int) -> Node:
        layers = [self.add("Unsqueeze", [x, integers([axis])]) for x in xs]
        return self.add("Concat", layers, axis=int(axis))

    def cast(self, x: Value, dtype: Any) -> Node:
        return self.add("Cast", [x], to=element_type(dtype))

    def _name(self, x: Value) -> str:
        if isinstance(x, Node):
            return x.name
        contents = f"{x.dtype} {x.shape}".encode() + x.tobytes()
        name = f"constant_{hashlib.sha256(contents).hexdigest()[:16]}"  # Equal ones are kept once.
        self.constants[name] = numpy_helper.from_array(x, name)
        return name
