"""Trains parameters as one vector, since a GPU launches a kernel for each array that it updates."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from scae_jax.training._step import Loss, Params

_TINY = 3  # A colour.


def flattened(
    loss: Loss, optimizer: optax.GradientTransformation, unravel: Callable[[Array], Params]
) -> tuple[Loss, optax.GradientTransformation]:
    """The optimizer's state stays as it is. The compiler drops a split that is joined again."""

    def flat_loss(vector: Array, *arguments: Any) -> Any:
        return loss(jax.tree.map(_set_apart, unravel(vector)), *arguments)

    def update(gradients: Array, state: Any, vector: Array) -> tuple[Array, Any]:
        updates, state = optimizer.update(unravel(gradients), state, unravel(vector))
        return ravel_pytree(updates)[0], state

    return flat_loss, optax.GradientTransformation(optimizer.init, update)


def _set_apart(array: Array) -> Array:
    """Else a tiny array's gradient reads the vector during the update, which then copies it all."""
    return jax.lax.optimization_barrier(array) if array.size <= _TINY else array
