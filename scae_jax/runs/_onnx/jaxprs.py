"""Walks a traced JAX program, and computes at once what does not depend on its input."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from scae_jax.kernels.numerics import digamma
from scae_jax.runs._onnx.graph import Graph, Node, Value, evaluate
from scae_jax.runs._onnx.primitives import translate_primitive

# Each only wraps the program in this parameter.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
_LARGEST_EXPANDED = 4096  # Entries. A larger constant is expanded in the graph, not in the file.


def translate(
    graph: Graph, jaxpr: Any, constants: Sequence[Any], inputs: Sequence[Value]
) -> list[Value]:
    values: dict[Any, Value] = dict(zip(jaxpr.invars, inputs, strict=True))
    values |= zip(jaxpr.constvars, map(np.asarray, constants), strict=True)

    def read(x: Any) -> Value:
        is_literal: bool = isinstance(x, core.Literal)
        return np.asarray(x.val, x.aval.dtype) if is_literal else values[x]

    for equation in _needed(jaxpr):
        results = _apply(graph, equation, [read(x) for x in equation.invars])
        for variable, x in zip(equation.outvars, results, strict=True):
            kind = variable.aval
            values[variable] = Node(x.name, kind.shape, kind.dtype) if isinstance(x, Node) else x
    return [read(x) for x in jaxpr.outvars]


def _apply(graph: Graph, equation: Any, inputs: list[Value]) -> Sequence[Value]:
    if equation.primitive.name in _CALLS:
        return _call(graph, equation.params[_CALLS[equation.primitive.name]], inputs)
    if equation.primitive.name == "cond":  # Every branch runs, as under vmap.
        branches = [_call(graph, branch, inputs[1:]) for branch in equation.params["branches"]]
        stacks = (graph.stack(cases, 0) for cases in zip(*branches, strict=True))
        return [graph.add("Gather", [cases, inputs[0]]) for cases in stacks]
    if all(isinstance(x, np.ndarray) for x in inputs):
        size = sum(math.prod(x.aval.shape) for x in equation.outvars)
        if not inputs or size <= max(_LARGEST_EXPANDED, sum(math.prod(x.shape) for x in inputs)):
            return evaluate(equation, inputs)
    if equation.primitive.name == "digamma":
        like = jax.ShapeDtypeStruct(inputs[0].shape, inputs[0].dtype)
        return _call(graph, jax.make_jaxpr(digamma)(like), inputs)
    return translate_primitive(graph, equation, inputs)


def _call(graph: Graph, inner: Any, inputs: list[Value]) -> list[Value]:
    return translate(graph, getattr(inner, "jaxpr", inner), getattr(inner, "consts", ()), inputs)


def _needed(jaxpr: Any) -> list[Any]:
    """The equations on which the outputs depend."""
    wanted, equations = {id(x) for x in jaxpr.outvars}, []
    for equation in reversed(jaxpr.eqns):
        if any(id(x) in wanted for x in equation.outvars):
            wanted.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]
