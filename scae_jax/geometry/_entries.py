"""Poses as six separate arrays, row by row.

Tiny matrices in the last axes defeat vectorisation on every platform, and their matmuls lose
precision on accelerators. `geometry` is the public form of these functions.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array

Entries = Sequence[Array]

_LEAST_AREA = 1e-12  # Below this, the inverse's gradient would soon overflow.
_FAR_AWAY = (1.0, 0.0, 1e6, 0.0, 1.0, 1e6)


def from_params(params: Sequence[Array], similarity: bool) -> Entries:
    scale_x, scale_y = (jax.nn.sigmoid(p) + 0.01 for p in params[:2])
    angle = 2 * jnp.pi * params[2]
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    shear, x, y = (jnp.tanh(5 * p) for p in params[3:])
    if similarity:
        return scale_x * cos, -scale_x * sin, x, scale_x * sin, scale_x * cos, y
    c, d = scale_y * sin, scale_y * cos
    return scale_x * cos + shear * c, -scale_x * sin + shear * d, x, c, d, y


def compose(outer: Entries, inner: Entries) -> Entries:
    a, b, x, c, d, y = outer
    e, f, u, g, h, v = inner
    top = a * e + b * g, a * f + b * h, a * u + b * v + x
    return *top, c * e + d * g, c * f + d * h, c * u + d * v + y


def invert(pose: Entries) -> Entries:
    a, b, _, c, d, _ = pose
    is_flat = jnp.abs(a * d - b * c) < _LEAST_AREA
    a, b, x, c, d, y = (jnp.where(is_flat, *pair) for pair in zip(_FAR_AWAY, pose, strict=True))
    return [entry / (a * d - b * c) for entry in (d, -b, b * y - d * x, -c, a, c * x - a * y)]


def split(pose: Array) -> Entries:
    return jnp.unstack(jnp.reshape(pose, (*pose.shape[:-2], 6)), axis=-1)


def join(entries: Entries) -> Array:
    return jnp.stack(entries, axis=-1).reshape(*entries[0].shape, 2, 3)
