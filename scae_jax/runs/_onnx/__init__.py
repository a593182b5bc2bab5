"""Translates a JAX function of one example into an ONNX model of any number of them.

jax2onnx would do this, but its releases that run on our JAX require an older Orbax than we do.
"""

from collections.abc import Callable, Mapping

import jax
import numpy as np
import onnx
import onnxruntime
from jaxtyping import Array
from onnx import helper

import scae_jax
from scae_jax import InputError
from scae_jax.runs._onnx.graph import Graph, Node, element_type
from scae_jax.runs._onnx.jaxprs import translate

_OPSET, _IR_VERSION = 18, 8
_TOLERANCE = 1e-3  # Of an output's largest entry.

Outputs = Callable[[Array], dict[str, Array]]


def to_onnx(function: Outputs, images: np.ndarray, metadata: Mapping[str, str]) -> bytes:
    """`function` takes one of `images`. The model is checked on them all, in onnxruntime."""
    example = images[0]
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(example)
    graph, image = Graph(), Node("image", example.shape, example.dtype)
    values = translate(graph, closed.jaxpr, closed.consts, [image])
    results = [graph.add("Identity", [x]) for x in values]
    names = sorted(shapes)  # As JAX flattens a dict.

    def described(name: str, like: Node, *batch: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, element_type(like.dtype), [*batch, *like.shape])

    inner = [described(x.name, shapes[name]) for x, name in zip(results, names, strict=True)]
    body = helper.make_graph(graph.nodes, "one image", [described("image", image)], inner)
    whole = helper.make_graph(
        [helper.make_node("Scan", ["images"], names, body=body, num_scan_inputs=1)],
        "scae-jax",
        [described("images", image, "batch")],
        [described(name, shapes[name], "batch") for name in names],
        list(graph.constants.values()),
    )
    model = helper.make_model(
        whole,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="scae-jax",
        producer_version=scae_jax.__version__,
    )
    helper.set_model_props(model, dict(metadata))
    contents: bytes = model.SerializeToString()
    _check(contents, function, images)
    return contents


def _check(model: bytes, function: Outputs, images: np.ndarray) -> None:
    wanted = jax.device_get(jax.jit(jax.vmap(function))(images))
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    # Whole numbers are indices of a largest entry, which rounding may move.
    names = [name for name, x in wanted.items() if x.dtype.kind == "f"]
    for name, found in zip(names, session.run(names, {"images": images}), strict=True):
        error = np.abs(found - wanted[name]).max()
        if not error <= _TOLERANCE * np.abs(wanted[name]).max():
            raise InputError(
                f"In onnxruntime the model's {name} differ from ours by {error:.2g}, so no file "
                "was written. jax.export takes any model."
            )
