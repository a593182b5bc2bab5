"""Constellations, made on the device: two squares and a triangle, each moved and perhaps absent."""

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_SQUARE = [(3, 3), (1, 1), (3, 1), (1, 3)]
_TRIANGLE = [(1, 2), (3, 1), (3, 3)]
_SHAPES = (_SQUARE, _TRIANGLE, _SQUARE)
_CORNERS = np.concatenate(_SHAPES).astype(np.float32)
_OWNERS = np.repeat(np.arange(len(_SHAPES)), [len(shape) for shape in _SHAPES])
_LARGEST_SCALE = 4.0
_LARGEST_SHIFT = 24.0
# The extremes that any coordinate can reach, which those of a large sample approach.
_LOWEST, _HIGHEST = -3 * _LARGEST_SCALE, _LARGEST_SHIFT + 3 * 2**0.5


class Constellations(flax.struct.PyTreeNode):
    points: Float[Array, "*B 11 2"]
    presence: Float[Array, "*B 11"]
    owner: Int[Array, "*B 11"]  # Which shape each point belongs to; only for scoring.


def draw_constellation(key: Array, *, scale_each_example: bool) -> Constellations:
    """One example, with its points shuffled and scaled into [-1, 1]."""
    shape_key, order_key = jax.random.split(key)
    turn, growth, across, down, keep = jax.random.uniform(shape_key, (5, len(_SHAPES)))[:, _OWNERS]
    angle, scale = (turn - 0.5) * jnp.pi, 1 + growth * (_LARGEST_SCALE - 1)
    x, y = _CORNERS.T
    rotated = jnp.stack(
        [x * jnp.cos(angle) - y * jnp.sin(angle), x * jnp.sin(angle) + y * jnp.cos(angle)]
    )
    points = (rotated * scale[None] + jnp.stack([across, down]) * _LARGEST_SHIFT / scale[None]).T
    low, high = (points.min(), points.max()) if scale_each_example else (_LOWEST, _HIGHEST)
    order = jax.random.permutation(order_key, len(_OWNERS))
    return Constellations(
        points=((points - low) / (high - low) * 2 - 1)[order],
        presence=(keep < 0.5).astype(jnp.float32)[order],
        owner=jnp.asarray(_OWNERS)[order],
    )
