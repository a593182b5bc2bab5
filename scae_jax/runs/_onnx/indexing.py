"""JAX's primitives that move entries. JAX moves the entries' numbers, to show where each ends."""

import math
from typing import Any

import jax
import numpy as np

from scae_jax.runs._onnx.graph import Graph, Node, Value, evaluate, integers, unsupported

# Which operands hold entries. The others hold indices.
_HOLDERS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("dynamic_slice", "gather", "rev", "tile"), (0,)),
    **dict.fromkeys(("dynamic_update_slice", "pad"), (0, 1)),
    **dict.fromkeys(("scatter", "scatter-add", "scatter-max", "scatter-min"), (0, 2)),
}
PRIMITIVES = frozenset(_HOLDERS)


def translate(graph: Graph, equation: Any, inputs: list[Value]) -> Value:
    name = equation.primitive.name
    if name == "gather" and isinstance(inputs[1], Node):
        return _looked_up(graph, equation, *inputs)
    holders = _HOLDERS[name]
    if any(isinstance(x, Node) for n, x in enumerate(inputs) if n not in holders):
        raise unsupported(f"{name} at places that depend on the image")
    if name.startswith("scatter-"):
        return _combined(graph, equation, *inputs)

    numbered, count = list(inputs), 0
    for n in holders:
        numbered[n] = _numbers(inputs[n], count)
        count += math.prod(inputs[n].shape)
    entries = graph.add("Concat", [_flat(graph, inputs[n]) for n in holders], axis=0)
    return graph.add("Gather", [entries, evaluate(equation, numbered)[0].astype(np.int32)])


def _looked_up(graph: Graph, equation: Any, x: Value, indices: Value) -> Value:
    """A gather is the one at indices of 0, moved along by each index times its axis's stride."""
    axes = equation.params["dimension_numbers"]
    zeros = np.zeros(indices.shape, indices.dtype)
    first = evaluate(equation, [_numbers(x), zeros])[0].astype(np.int64)
    strides = integers([math.prod(x.shape[axis + 1 :]) for axis in axes.start_index_map])
    steps = graph.add("Mul", [graph.cast(indices, np.int64), strides])
    offsets = graph.add("ReduceSum", [steps, integers([-1])], keepdims=0)
    shape = [1 if axis in axes.offset_dims else size for axis, size in enumerate(first.shape)]
    places = graph.add("Add", [first, graph.reshape(offsets, shape)])
    return graph.add("Gather", [_flat(graph, x), places])


def _combined(graph: Graph, equation: Any, x: Value, indices: Any, updates: Value) -> Value:
    def weighed(updates: Any) -> Any:
        axes = equation.params["dimension_numbers"]
        total = jax.lax.scatter_add(np.zeros(x.shape, np.float32), indices, updates, axes)
        return (total * _numbers(x, 1)).sum()

    places = integers(jax.grad(weighed)(np.zeros(updates.shape, np.float32))).ravel() - 1
    kept = np.flatnonzero(places >= 0)  # JAX drops what lands outside.
    operands = [_flat(graph, x), places[kept], graph.add("Gather", [_flat(graph, updates), kept])]
    result = graph.add("ScatterElements", operands, reduction=equation.primitive.name[-3:])
    return graph.reshape(result, x.shape)


def _flat(graph: Graph, x: Value) -> Value:
    return graph.reshape(x, [math.prod(x.shape)])


def _numbers(x: Value, first: int = 0) -> np.ndarray:
    end = first + math.prod(x.shape)
    if end > 2**24:  # As far as floats count.
        raise unsupported(f"indexing of {end:,} entries")
    return np.arange(first, end, dtype=np.float32).reshape(x.shape)
