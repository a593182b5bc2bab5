"""Scales poses to a root mean square of 1. On a CPU, XLA's sums over 16 numbers are very slow."""

import jax.numpy as jnp
from jaxtyping import Array

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs, floats, kernel_call
from scae_jax.kernels.cpu.native.language import Value, loop, sqrt
from scae_jax.kernels.passes import Arrays, Specs, through_kernels

EPSILON = 1e-4


def normalize(pose: Array) -> Array:
    rows = pose.astype(jnp.float32).reshape(len(pose), -1, 16)
    found = through_kernels(_forward, _backward, {"x": rows}, {})
    return found["y"].reshape(pose.shape).astype(pose.dtype)


def _forward(arrays: Arrays) -> Arrays:
    x = arrays["x"]
    return kernel_call(_norm_forward, tasks=len(x), inputs=arrays, outputs={"y": floats(*x.shape)})


def _backward(arrays: Arrays, wanted: Specs) -> Arrays:
    return kernel_call(_norm_backward, tasks=len(arrays["x"]), inputs=arrays, outputs=wanted)


def _gain(x: Value) -> Value:
    return 1.0 / sqrt(fn.sum_lanes(x * x) * (1 / 16) + EPSILON)


def _norm_forward(example: Value, refs: Refs) -> None:
    for i in loop(refs.x.shape[1]):
        x = refs.x[example, i, :]
        refs.y[example, i, :] = x * _gain(x)


def _norm_backward(example: Value, refs: Refs) -> None:
    for i in loop(refs.x.shape[1]):
        x, d_y = refs.x[example, i, :], refs.d_y[example, i, :]
        gain = _gain(x)
        along = fn.sum_lanes(x * d_y) * (1 / 16) * gain * gain
        refs.d_x[example, i, :] = (d_y - x * along) * gain
