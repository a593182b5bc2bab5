"""Two-dimensional poses: 2x3 affine matrices that act on (x, y, 1)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

__all__ = ["compose", "invert", "pose_from_params"]


def pose_from_params(
    params: Float[Array, "*batch 6"], similarity: bool = False
) -> Float[Array, "*batch 2 3"]:
    """Turns six unconstrained numbers into a pose.

    They are two scales, sigmoid(p) + 0.01; an angle, 2 pi p; and a shear and two translations,
    tanh(5 p). A similarity uses the first scale for both axes, and no shear.
    """
    if params.shape[-1:] != (6,):
        raise ValueError(f"params must have 6 numbers in its last axis, not shape {params.shape}.")
    scale_x, scale_y = (jax.nn.sigmoid(params[..., i]) + 0.01 for i in (0, 1))
    angle = 2 * jnp.pi * params[..., 2]
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    shear, x, y = (jnp.tanh(5 * params[..., i]) for i in (3, 4, 5))
    if similarity:
        scale_y, shear = scale_x, jnp.zeros_like(shear)
    return _from_entries(
        scale_x * cos + shear * scale_y * sin,
        -scale_x * sin + shear * scale_y * cos,
        x,
        scale_y * sin,
        scale_y * cos,
        y,
    )


def compose(
    outer: Float[Array, "*#batch 2 3"], inner: Float[Array, "*#batch 2 3"]
) -> Float[Array, "*batch 2 3"]:
    """The pose that applies `inner`, then `outer`: their product as 3x3 matrices."""
    a, b, x, c, d, y = _entries(outer)
    e, f, u, g, h, v = _entries(inner)
    return _from_entries(
        a * e + b * g, a * f + b * h, a * u + b * v + x,
        c * e + d * g, c * f + d * h, c * u + d * v + y,
    )  # fmt: skip


def invert(pose: Float[Array, "*batch 2 3"]) -> Float[Array, "*batch 2 3"]:
    """The pose that undoes `pose`."""
    a, b, x, c, d, y = _entries(pose)
    adjugate = _from_entries(d, -b, b * y - d * x, -c, a, c * x - a * y)
    return adjugate / (a * d - b * c)[..., None, None]


# Written out, since tiny matmuls are slow everywhere and lose precision on accelerators.
def _entries(pose: Array) -> list[Array]:
    return [pose[..., row, column] for row in range(2) for column in range(3)]


def _from_entries(*entries: Array) -> Array:
    return jnp.stack(entries, axis=-1).reshape(*entries[0].shape, 2, 3)
