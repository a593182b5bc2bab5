"""Each example's nearest others, in whichever of its views is nearest."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from scae_jax.models.layers import einsum
from scae_jax.training import Devices, ExampleMap

_ROWS = 256


class Neighbours:
    """Only the first `known` examples can be neighbours, which keeps the time linear.

    After the `count` nearest comes, for each number in `among`, the nearest of one in so many.
    """

    def __init__(
        self, devices: Devices, count: int, known: int = 16_384, among: tuple[int, ...] = ()
    ) -> None:
        nearest, self._known = functools.partial(_nearest, count, among), known
        self._mapped = functools.cache(
            lambda views: ExampleMap(nearest, devices, max(8, _ROWS // views) * len(devices))
        )

    def __call__(self, rows: Float[np.ndarray, "N V D"]) -> tuple[np.ndarray, np.ndarray]:
        """Each is [N, k], nearest first: the others, and the view that is nearest to each.

        The examples must be in a random order. Only a lone one is its own nearest.
        """
        known, numbers = rows[: self._known, 0], np.arange(len(rows), dtype=np.int32)
        found: tuple[np.ndarray, np.ndarray] = self._mapped(rows.shape[1])(known, rows, numbers)
        return found


def _nearest(
    count: int, among: tuple[int, ...], known: Array, rows: Array, numbers: Int[Array, " B"]
) -> tuple[Array, Array]:
    scores = einsum("bvd,ld->bvl", rows, known) - jnp.square(rows).sum(axis=2)[..., None] / 2
    best = scores.max(axis=1) - jnp.square(known).sum(axis=1)[None] / 2
    best = jnp.where(numbers[:, None] == jnp.arange(len(known))[None], -jnp.inf, best)
    near = jax.lax.top_k(best, max(1, min(count, len(known) - 1)))[1]
    for step in among:
        some = (numbers[:, None] + jnp.arange(1, len(known) + 1, step)[None]) % len(known)
        chosen = jnp.take_along_axis(best, some, axis=1).argmax(axis=1, keepdims=True)
        near = jnp.hstack([near, jnp.take_along_axis(some, chosen, axis=1)])
    return near, jnp.take_along_axis(scores, near[:, None], axis=2).argmax(axis=1)
