"""The convolution on CPUs: lays the arrays out for its kernels, and calls them."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax.kernels.cpu.convolution import direct_kernels, winograd
from scae_jax.kernels.cpu.convolution.direct_kernels import CHUNK
from scae_jax.kernels.cpu.native.call import floats, integers, kernel_call, reduction_tasks
from scae_jax.kernels.cpu.native.tiles import PANEL, TILE
from scae_jax.kernels.passes import from_passes


def conv_relu(x: Array, weights: Array, bias: Array, *, stride: int) -> Array:
    features = len(bias)
    weights, bias = (_pad_to_panels(array.astype(jnp.float32)) for array in (weights, bias))
    if schemes := winograd.choose_schemes(x.shape, len(weights), stride):
        y = winograd.conv_relu(x.astype(jnp.float32), weights, bias, schemes)
    else:
        y = _conv_relu(x.astype(jnp.float32), weights, bias, stride)
    return y[..., :features].astype(x.dtype)


def _pad_to_panels(array: Array) -> Array:
    return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % PANEL)])


def _panels(matrix: Array) -> Array:
    """[..., rows, columns] as [..., panels, rows, PANEL], so that a panel is contiguous."""
    return matrix.reshape(*matrix.shape[:-1], -1, PANEL).swapaxes(-2, -3)


def _window_starts(shape: tuple[int, ...], size: int, stride: int) -> np.ndarray:
    """Where in a flattened image each output position's window begins."""
    _, height, width, channels = shape
    rows, columns = (np.arange(0, extent - size + 1, stride) for extent in (height, width))
    return ((rows[:, None] * width + columns) * channels).astype(np.int32)


def _forward(x: Array, weights: Array, bias: Array, stride: int) -> tuple[Array, tuple[Array, ...]]:
    size, _, _, features = weights.shape
    starts = _window_starts(x.shape, size, stride)
    y = kernel_call(
        direct_kernels.conv_forward,
        tasks=-(-len(x) * starts.size // CHUNK),
        inputs={
            "x": x,
            "weights": _panels(weights.reshape(-1, features)),
            "bias": bias.reshape(-1, PANEL),
            "starts": starts.ravel(),
        },
        outputs={"y": floats(len(x), *starts.shape, features)},
        size=size,
    )["y"]
    return y, (x, weights, y)


def _backward(stride: int, saved: tuple[Array, Array, Array], d_y: Array) -> tuple[Array, ...]:
    # Two kernels, so that XLA drops the first where the input is the image.
    return _input_gradient(*saved, d_y, stride), *_weight_gradients(*saved, d_y, stride)


def _input_gradient(x: Array, weights: Array, y: Array, d_y: Array, stride: int) -> Array:
    size, _, channels, features = weights.shape
    transposed = _pad_to_panels(weights.swapaxes(2, 3))
    shape = (*x.shape[:3], transposed.shape[-1])
    starts = _window_starts(shape, size, stride)
    images_per_task = max(1, CHUNK // starts.size)
    return kernel_call(
        direct_kernels.conv_input_gradient,
        tasks=-(-len(x) // images_per_task),
        inputs={"weights": _panels(transposed), "y": y, "d_y": d_y, "starts": starts.ravel()},
        outputs={"d_x": floats(*shape)},
        scratch={"d_rows": floats(CHUNK, features), "offsets": integers(CHUNK)},
        images_per_task=images_per_task,
    )["d_x"][..., :channels]


def _weight_gradients(
    x: Array, weights: Array, y: Array, d_y: Array, stride: int
) -> tuple[Array, Array]:
    size, _, channels, features = weights.shape
    starts = _window_starts(x.shape, size, stride)
    found = kernel_call(
        direct_kernels.conv_weight_gradients,
        tasks=reduction_tasks(-(-len(x) * starts.size // CHUNK)),
        inputs={"x": x, "y": y, "d_y": d_y, "starts": starts.ravel()},
        outputs={"d_weights": floats(size, size * channels, features), "d_bias": floats(features)},
        summed=("d_weights", "d_bias"),
        scratch={
            "d_panels": floats(features // PANEL, CHUNK, PANEL),
            "strip": floats(CHUNK, TILE),
            "offsets": integers(CHUNK),
        },
    )
    return found["d_weights"].reshape(weights.shape), found["d_bias"]


_conv_relu = from_passes(_forward, _backward, 3)
