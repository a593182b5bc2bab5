"""ResNets (He et al., 2016) and vision transformers (Dosovitskiy et al., 2021), to be run only.

Each takes standardised [B, H, W, 3] images, and gives a grid of features and one summary of it.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax.models.layers import einsum, resampled

Weights = Mapping[str, Any]  # Each layer has a "kernel" and a "bias".


def resnet(weights: Weights, about: Mapping[str, Any], images: Array) -> tuple[Array, Array]:
    x = jax.nn.relu(_conv(weights["first"], images, 2))
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])  # No value is below 0, so it never wins.
    for axis in 1, 2:
        starts = (jax.lax.slice_in_dim(x, n, x.shape[axis] - 2 + n, 2, axis) for n in range(3))
        x = jnp.maximum(jnp.maximum(next(starts), next(starts)), next(starts))
    for stage, block in itertools.product(range(4), range(max(about["depths"]))):
        if layers := weights.get(f"{stage}_{block}"):
            stride, y, count = 2 if stage and not block else 1, x, len(layers.keys() - {"shortcut"})
            for n in range(count):  # The first 3x3 convolution has the stride.
                y = jax.nn.relu(y) if n else y
                y = _conv(layers[str(n)], y, stride if n == count - 2 else 1)
            shortcut = _conv(layers["shortcut"], x, stride) if "shortcut" in layers else x
            x = jax.nn.relu(y + shortcut)
    return x, x.mean(axis=(1, 2))


def _conv(layer: Weights, x: Array, stride: int, pads: bool = True) -> Array:
    kernel, axes = layer["kernel"], ("NHWC", "HWIO", "NHWC")
    margins = [(len(kernel) // 2 * pads,) * 2] * 2
    y = jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), margins, dimension_numbers=axes, precision="highest"
    )
    return y + jnp.reshape(layer["bias"], (1, 1, 1, -1))


def transformer(weights: Weights, about: Mapping[str, Any], images: Array) -> tuple[Array, Array]:
    def norm(layer: Weights, x: Array) -> Array:
        normal = jax.nn.standardize(x - x.mean(axis=-1, keepdims=True), epsilon=about["epsilon"])
        return normal * layer["kernel"][None, None] + layer["bias"][None, None]

    def dense(layer: Weights, x: Array) -> Array:
        return einsum("io,bni->bno", layer["kernel"], x) + layer["bias"][None, None]

    grid = _conv(weights["first"], images, len(weights["first"]["kernel"]), pads=False)
    batch, height, width, channels = grid.shape
    side = weights["places"].shape[1]
    grid += resampled(jnp.asarray(weights["places"]), _cubic(height, side), _cubic(width, side))
    first = jnp.broadcast_to(weights["summary"], (batch, 1, channels))
    x = jnp.concatenate([first, grid.reshape(batch, -1, channels)], axis=1)
    for layers in (weights[str(n)] for n in range(about["depth"])):
        normal, heads = norm(layers["norm_1"], x), (*x.shape[:2], about["heads"], -1)
        query, key, value = (
            dense(layers[k], normal).reshape(heads) for k in ("query", "key", "value")
        )
        shares = jax.nn.softmax(einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key))
        x += dense(layers["mixed"], einsum("bhqk,bkhd->bqhd", shares, value).reshape(x.shape))
        wide = jax.nn.gelu(dense(layers["wide"], norm(layers["norm_2"], x)), approximate=False)
        x += dense(layers["narrow"], wide)
    x = norm(weights["last"], x)
    return x[:, 1:].reshape(grid.shape), x[:, 0]


def _cubic(new: int, old: int) -> np.ndarray:
    """The matrix of PyTorch's bicubic scaling, whose kernel is sharper than that of JAX."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps, a = np.floor(centres) + np.arange(-1, 3), -0.75
    d = np.abs(taps - centres)
    shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.asarray((np.eye(old)[taps.clip(0, old - 1).astype(int)] * shares[..., None]).sum(1))


NETWORKS = {"resnet": resnet, "transformer": transformer}
