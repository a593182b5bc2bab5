"""Two-dimensional poses: 2x3 affine matrices that act on (x, y, 1)."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.geometry import _entries as entries

__all__ = ["compose", "fit_plane", "invert", "pose_from_params"]


def pose_from_params(
    params: Float[Array, "*batch 6"], similarity: bool = False
) -> Float[Array, "*batch 2 3"]:
    """Turns six unconstrained numbers into a pose.

    They are two scales, sigmoid(p) + 0.01; an angle, 2 pi p; and a shear and two translations,
    tanh(5 p). A similarity uses the first scale for both axes, and no shear.

    >>> pose = pose_from_params(jnp.zeros(6))
    >>> pose.shape, round(float(pose[0, 0]), 2)  # sigmoid(0) + 0.01
    ((2, 3), 0.51)
    """
    if params.shape[-1:] != (6,):
        raise ValueError(f"params must have 6 numbers in its last axis, not shape {params.shape}.")
    return entries.join(entries.from_params(jnp.unstack(jnp.asarray(params), axis=-1), similarity))


def compose(
    outer: Float[Array, "*#batch 2 3"], inner: Float[Array, "*#batch 2 3"]
) -> Float[Array, "*batch 2 3"]:
    """The pose that applies `inner`, then `outer`: their product as 3x3 matrices.

    A vote, OV @ OP in equation 3 of Kosiorek et al. (2019), is such a product.

    >>> double, shift = 2 * jnp.eye(2, 3), jnp.array([[1.0, 0, 3], [0, 1, 0]])
    >>> compose(double, shift).tolist()
    [[2.0, 0.0, 6.0], [0.0, 2.0, 0.0]]
    """
    return entries.join(entries.compose(entries.split(outer), entries.split(inner)))


def invert(pose: Float[Array, "*batch 2 3"]) -> Float[Array, "*batch 2 3"]:
    """The pose that undoes `pose`.

    A pose without area covers nothing, and has no inverse. It counts as a shift of a million, out
    of any picture, and gets no gradient.

    >>> invert(jnp.array([[2.0, 0, 6], [0, 2, 4]]))[:, 2].tolist()  # The translation.
    [-3.0, -2.0]
    """
    return entries.join(entries.invert(entries.split(pose)))


def fit_plane(values: Any, y: Any, x: Any, mean: Callable[[Any], Any], ridge: float) -> Any:
    """The plane over the places (y, x) with the least `mean` squared distance from `values`.

    The arrays are NumPy's or JAX's, and `mean` may weigh them. `ridge` penalises squared slopes.

    >>> y, x = jnp.indices((2, 2))
    >>> fit_plane(4 * x * y, y, x, jnp.mean, 0).tolist()
    [[-1.0, 1.0], [1.0, 3.0]]
    """
    y, x = y - mean(y), x - mean(x)
    lean = mean(x * y) / (mean(y * y) + ridge)
    x = x - lean * y  # Now the two slopes are independent.
    down = y * mean(y * values) / (mean(y * y) + ridge)
    return mean(values) + down + x * mean(x * values) / (mean(x * x) + ridge * (1 + lean**2))
