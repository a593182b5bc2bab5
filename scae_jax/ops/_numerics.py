"""Numerical conventions that the ops share."""

import math

import jax.numpy as jnp
from jaxtyping import Array

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_OF_ZERO = -1e8


def safe_log(probability: Array) -> Array:
    """The logarithm, but -1e8 with no gradient below 1e-16, as in the released SCAE code."""
    negligible = probability < 1e-16
    return jnp.where(negligible, LOG_OF_ZERO, jnp.log(jnp.where(negligible, 1.0, probability)))
