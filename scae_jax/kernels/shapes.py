"""Shape checks whose errors name the argument."""

from collections.abc import Mapping

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def check_shapes(**arguments: tuple[ArrayLike | None, str]) -> Mapping[str, int]:
    """Checks each `name=(array, "B H W 3")` against the others; returns the named sizes.

    CPU kernels do not check bounds, so this is what keeps them inside their arrays.
    `chex.disable_asserts()` turns it off.
    """
    sizes: dict[str, int] = {}
    for name, (array, pattern) in arguments.items():
        if array is None:
            continue
        shape, axes = jnp.shape(array), pattern.split()
        known = {axis: sizes[axis] for axis in axes if axis in sizes}
        # An axis takes the first size that it is seen with.
        sizes = {a: n for a, n in zip(axes, shape, strict=False) if not a.isdigit()} | sizes
        wanted = [int(axis) if axis.isdigit() else sizes.get(axis) for axis in axes]
        try:
            chex.assert_shape(jax.ShapeDtypeStruct(shape, float), wanted)
        except AssertionError:
            given = ", ".join(f"{axis}={size}" for axis, size in known.items())
            raise ValueError(
                f"{name} must have shape [{', '.join(axes)}]"
                f"{f' with {given}' if given else ''}, not {list(shape)}."
            ) from None
        if 0 in shape:
            raise ValueError(f"{name} is empty: its shape is {list(shape)}.")
    return sizes
