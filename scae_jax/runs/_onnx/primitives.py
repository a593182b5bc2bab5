"""JAX's primitives in ONNX's operators."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scae_jax.runs._onnx import indexing
from scae_jax.runs._onnx.graph import Graph, Node, Value, integers, unsupported

_SAME = {name: name.title() for name in ("abs", "add", "and", "ceil", "cos", "div", "erf", "exp")}
_SAME |= {name: name.title() for name in ("floor", "log", "max", "min", "mul", "neg", "not", "or")}
_SAME |= {name: name.title() for name in ("pow", "sign", "sin", "sqrt", "sub", "tanh")}
_SAME |= {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_SAME |= dict.fromkeys(("copy", "name", "optimization_barrier", "stop_gradient"), "Identity")
_REDUCTIONS = {f"reduce_{name}": f"Reduce{name.title()}" for name in ("max", "min", "prod", "sum")}


def translate_primitive(graph: Graph, equation: Any, inputs: list[Value]) -> Sequence[Value]:
    name, options, output = equation.primitive.name, equation.params, equation.outvars[0].aval
    if name in _SAME:
        return [graph.add(_SAME[name], inputs)]
    if name in _REDUCTIONS:
        operands = [*inputs, integers(options["axes"])]
        return [graph.add(_REDUCTIONS[name], operands, keepdims=0, noop_with_empty_axes=1)]
    if name in indexing.PRIMITIVES:
        return [indexing.translate(graph, equation, inputs)]
    if name not in _RULES:
        raise unsupported(name)
    results = _RULES[name](graph, *inputs, output=output, **options)
    return results if isinstance(results, list) else [results]


def _broadcast(graph: Graph, x: Value, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Value:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    aligned = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    x = graph.reshape(x, aligned)
    return x if aligned == tuple(shape) else graph.add("Expand", [x, integers(shape)])


def _reshape(graph: Graph, x: Value, *, output: Any, **_: Any) -> Value:
    return graph.reshape(x, output.shape)


def _slice(graph: Graph, x: Value, **options: Any) -> Value:
    axes = range(len(x.shape))
    steps = options["strides"] or [1 for _ in axes]
    bounds = options["start_indices"], options["limit_indices"], axes, steps
    return graph.add("Slice", [x, *map(integers, bounds)])


def _split(graph: Graph, x: Value, *, sizes: Sequence[int], axis: int, **_: Any) -> list[Node]:
    return graph.add_many("Split", [x, integers(sizes)], len(sizes), axis=int(axis))


def _unstack(graph: Graph, x: Value, *, axis: int, **_: Any) -> list[Node]:
    return [graph.add("Gather", [x, integers(n)], axis=int(axis)) for n in range(x.shape[axis])]


def _select(graph: Graph, which: Value, *cases: Value, **_: Any) -> Value:
    if which.dtype != bool:
        raise unsupported("select_n among numbered cases")
    return graph.add("Where", [which, *cases[::-1]])


def _dot(graph: Graph, *pair: Value, dimension_numbers: Any, output: Any, **_: Any) -> Value:
    matrices = []
    for n, (x, summed, batch) in enumerate(zip(pair, *dimension_numbers, strict=True)):
        free = [axis for axis in range(len(x.shape)) if axis not in (*summed, *batch)]
        groups = (batch, summed, free) if n else (batch, free, summed)
        ordered = graph.transpose(x, [axis for group in groups for axis in group])
        sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
        matrices.append(graph.reshape(ordered, sizes))
    return graph.reshape(graph.add("MatMul", matrices), output.shape)


def _convolve(graph: Graph, x: Value, kernel: Value, **options: Any) -> Value:
    if set(options["lhs_dilation"]) != {1} or options["batch_group_count"] != 1:
        raise unsupported("transposed convolution")
    axes = options["dimension_numbers"]
    result = graph.add(
        "Conv",
        [graph.transpose(x, axes.lhs_spec), graph.transpose(kernel, axes.rhs_spec)],
        strides=integers(options["window_strides"]).tolist(),
        pads=integers(options["padding"]).T.ravel().tolist(),
        dilations=integers(options["rhs_dilation"]).tolist(),
        group=options["feature_group_count"],
    )
    return graph.transpose(result, np.argsort(axes.out_spec).tolist())


def _pooling(op: str) -> Callable[..., Value]:
    def pool(graph: Graph, x: Value, **options: Any) -> Value:
        window, steps = options["window_dimensions"], options["window_strides"]
        padding = integers(options["padding"])
        is_dilated = {*options["base_dilation"], *options["window_dilation"]} != {1}
        if len(window) != 4 or {*window[::3], *steps[::3]} != {1} or is_dilated:
            raise unsupported("reduce_window over more than height and width")
        pooled = graph.add(
            op,
            [graph.transpose(x, (0, 3, 1, 2))],
            kernel_shape=window[1:3],
            strides=steps[1:3],
            pads=padding[1:3].T.ravel().tolist(),
            **({"count_include_pad": 1} if op == "AveragePool" else {}),
        )
        if op == "AveragePool":
            pooled = graph.add("Mul", [pooled, np.asarray(math.prod(window), x.dtype)])
        return graph.transpose(pooled, (0, 2, 3, 1))

    return pool


def _index_of(op: str) -> Callable[..., Value]:
    return lambda graph, x, *, axes, output, **_: graph.cast(
        graph.add(op, [x], axis=int(axes[0]), keepdims=0), output.dtype
    )


def _top_k(graph: Graph, x: Value, *, k: int, axis: int = -1, **_: Any) -> list[Node]:
    values, indices = graph.add_many("TopK", [x, integers([k])], 2, axis=int(axis))
    return [values, graph.cast(indices, np.int32)]


def _sort(graph: Graph, x: Value, *others: Value, dimension: int, **_: Any) -> Value:
    if others:
        raise unsupported("argsort")
    count = integers([x.shape[dimension]])
    return graph.add_many("TopK", [x, count], 2, axis=int(dimension), largest=0)[0]


def _chain(*steps: str | tuple[str, float]) -> Callable[..., Value]:
    """Operators, each applied to the last result, and to a number if it comes with one."""

    def apply(graph: Graph, *inputs: Value, **_: Any) -> Value:
        dtype = inputs[0].dtype
        for step in steps:
            op, *numbers = (step,) if isinstance(step, str) else step
            inputs = (graph.add(str(op), [*inputs, *(np.asarray(x, dtype) for x in numbers)]),)
        return inputs[0]

    return apply


_RULES: dict[str, Callable[..., Any]] = {
    "argmax": _index_of("ArgMax"),
    "argmin": _index_of("ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, *xs, dimension, **_: graph.add("Concat", xs, axis=int(dimension)),
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda graph, x, *, output, **_: graph.cast(x, output.dtype),
    "dot_general": _dot,
    "erfc": _chain("Erf", "Neg", ("Add", 1)),
    "expm1": _chain("Exp", ("Sub", 1)),
    "integer_pow": lambda graph, x, *, y, **_: _chain(("Pow", y))(graph, x),
    "is_finite": _chain("Abs", ("Less", math.inf)),
    "log1p": _chain(("Add", 1), "Log"),
    # onnxruntime's Sigmoid rounds small results to 0, and we take their logarithms.
    "logistic": _chain("Neg", "Exp", ("Add", 1), "Reciprocal"),
    "ne": _chain("Equal", "Not"),
    "reduce_window_max": _pooling("MaxPool"),
    "reduce_window_sum": _pooling("AveragePool"),
    "reshape": _reshape,
    "rsqrt": _chain("Sqrt", "Reciprocal"),
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "square": lambda graph, x, **_: graph.add("Mul", [x, x]),
    "squeeze": _reshape,
    "stack": lambda graph, *xs, axis, **_: graph.stack(xs, axis),
    "top_k": _top_k,
    "transpose": lambda graph, x, *, permutation, **_: graph.transpose(x, permutation),
    "unstack": _unstack,
}
