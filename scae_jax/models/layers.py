"""Layers and conventions that our models share, for yours to use too."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from scae_jax.kernels.numerics import full_precision
from scae_jax.kernels.sharding import by_shares
from scae_jax.ops._convolution import conv_relu
from scae_jax.ops._matmuls import grouped_matmul
from scae_jax.settings._code import Code

__all__ = [
    "ConvRelu",
    "ExampleKeys",
    "by_shares",
    "dense",
    "drop_features",
    "einsum",
    "gaussian",
    "pad_same",
    "resampled",
    "stage",
]

# One key per example, so that noise is the same however a batch is split over devices.
ExampleKeys = Key[Array, " B"]


def fan_in_normal(fan_in: float) -> Callable[..., Array]:
    """Sonnet's default, which the released SCAE code uses throughout."""

    def initialize(key: Array, shape: Sequence[int], dtype: Any = float) -> Array:
        # Drawn flat, which compiles much faster.
        values = jax.random.truncated_normal(key, -2, 2, (math.prod(shape),), dtype)
        return values.reshape(shape) / math.sqrt(fan_in)

    return initialize


def stage(own: Code | None, usual: type[nn.Module], name: str, **fields: Any) -> Any:
    """The user's module if there is one, and else ours. Each takes the fields that it declares."""
    return (own or Code.of(usual)).build(name=name, **fields)


def dense(x: Array, features: int, name: str) -> Array:
    """Computes in the type of `x`. Parameters are always float32."""
    precision, start = full_precision(x.dtype), fan_in_normal(x.shape[-1])
    return nn.Dense(features, dtype=x.dtype, precision=precision, kernel_init=start, name=name)(x)


def einsum(pattern: str, a: Array, b: Array) -> Array:
    """Computes in the type of `b`."""
    return jnp.einsum(pattern, a.astype(b.dtype), b, precision=full_precision(b.dtype))


def fold_keys(keys: ExampleKeys | None, purpose: int) -> ExampleKeys | None:
    return None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, purpose)


def add_noise(logits: Array, keys: ExampleKeys | None, reach: float) -> Array:
    """Adds uniform noise in [-reach, reach]; none without keys."""
    if keys is None or reach == 0:
        return logits

    def draw(key: Array) -> Array:
        return jax.random.uniform(key, logits.shape[1:], minval=-reach, maxval=reach)

    return logits + jax.vmap(draw)(keys)


def drop_features(x: Array, keys: ExampleKeys | None, share: float) -> Array:
    """Dropout along the last axis, the same at every position of an example; none without keys."""
    if keys is None or not share:
        return x
    keep, shape = 1 - share, (*[1] * (x.ndim - 2), x.shape[-1])
    return x * (jax.vmap(lambda key: jax.random.bernoulli(key, keep, shape))(keys) / keep)


def _pad_evenly(images: Array, missing: Sequence[int]) -> Array:
    margins = [(max(0, n) // 2, (max(0, n) + 1) // 2) for n in missing]
    return jnp.pad(images, [(0, 0), *margins, (0, 0)])


def pad_to_at_least(images: Array, side: int, axes: int = 2) -> Array:
    """With one axis, only the width is padded."""
    return _pad_evenly(images, [(side - images.shape[1]) * (axes - 1), side - images.shape[2]])


def pad_same(images: Array, window: int, stride: int, axes: int = 2) -> Array:
    """Pads so that a VALID convolution gives what a SAME one would."""
    down, across = ((n - 1) // stride * stride + window - n for n in images.shape[1:3])
    return _pad_evenly(images, [down * (axes - 1), across])


def resampled(images: Array, down: np.ndarray, across: np.ndarray) -> Array:
    """[B, H, W, C] images, with a matrix applied along each of their two axes."""
    rows = einsum("hy,byxc->bhxc", jnp.asarray(down, images.dtype), images)
    return einsum("wx,bhxc->bhwc", jnp.asarray(across, images.dtype), rows)


def gaussian(size: int, deviation: float) -> np.ndarray:
    """The matrix that blurs a line of pixels."""
    line = np.arange(size)
    weights = np.exp(-0.5 * ((line[:, None] - line) / deviation) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers are slow.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class ConvRelu(nn.Module):
    """Computes in the type of its input."""

    features: int
    size: int
    stride: int
    implementation: str | None = None
    tf32: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "B H W I"]) -> Float[Array, "B h w O"]:
        window = (self.size, self.size, x.shape[-1])
        kernel = self.param("kernel", fan_in_normal(math.prod(window)), (*window, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        kernel, bias = kernel.astype(x.dtype), bias.astype(x.dtype)
        return conv_relu(
            x, kernel, bias, stride=self.stride, implementation=self.implementation, tf32=self.tf32
        )


class CapsuleMlp(nn.Module):
    """A separate MLP for each of K capsules, with no ReLU after the last layer."""

    sizes: Sequence[int]
    implementation: str | None = None
    last_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "K B D"]) -> Float[Array, "K B O"]:
        for layer, size in enumerate(self.sizes):
            capsules, _, fan_in = x.shape
            last = layer == len(self.sizes) - 1
            kernel = self.param(f"kernel_{layer}", fan_in_normal(fan_in), (capsules, fan_in, size))
            x = grouped_matmul(x, kernel, implementation=self.implementation)
            if self.last_bias or not last:
                x += self.param(f"bias_{layer}", nn.initializers.zeros, (capsules, 1, size))
            x = x if last else nn.relu(x)
        return x
