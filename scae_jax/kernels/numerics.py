"""Numerical conventions that the ops share."""

import math

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_OF_ZERO = -1e8


def full_precision(dtype: DTypeLike) -> jax.lax.Precision:
    """For products of this type. Left alone, accelerators round float32 to 8 or 11 bits."""
    return jax.lax.Precision.DEFAULT if dtype == jnp.bfloat16 else jax.lax.Precision.HIGHEST


def safe_log(probability: Array) -> Array:
    """The logarithm, but -1e8 with no gradient below 1e-16, as in the released SCAE code."""
    negligible = probability < 1e-16
    return jnp.where(negligible, LOG_OF_ZERO, jnp.log(jnp.where(negligible, 1.0, probability)))


def digamma(x: Array) -> Array:
    """For x > 0, by its series at x + 6. JAX's has a slow gradient, and ONNX has none."""
    far = 1 / (x + 6)
    series = -jnp.log(far) - far / 2 - far**2 / 12 + far**4 / 120 - far**6 / 252
    return jnp.where(x > 0, series - sum(1 / (x + n) for n in range(6)), jnp.nan)


def unfused(x: Array) -> Array:
    """Divides by 1. Else XLA on a CPU computes `x`, or its gradient, again wherever it is read."""
    return x / jax.lax.stop_gradient(0 * x + 1)
