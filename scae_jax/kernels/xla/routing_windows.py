"""The layout of accelerators: N children of a window, by Q = parent positions x batch.

With `examples_first`, Q is batch x parent positions, which XLA can split over devices.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.routing_problem import Voters


@dataclasses.dataclass(frozen=True)
class Windows:
    batch: int
    child_grid: tuple[int, ...]
    parent_grid: tuple[int, ...]
    size: tuple[int, ...]
    stride: int
    examples_first: bool

    @classmethod
    def of(cls, voters: Voters, *, examples_first: bool) -> Self:
        shape, size = voters.child_pose.shape, voters.weights.shape[:2]
        return cls(shape[0], shape[1:3], voters.parent_grid, size, voters.stride, examples_first)

    def gather(self, grid: Float[Array, "I *D H W B"]) -> Float[Array, "N *D Q"]:
        """Each parent position's children, by strided slices rather than a gather."""
        inner = grid.shape[1:-3]
        if self.size == self.child_grid:
            return jnp.moveaxis(grid, (-3, -2), (0, 1)).reshape(-1, *inner, self.batch)
        (height, width), taps = self._reach, []
        for y, x in self.taps:
            lines = jax.lax.slice_in_dim(grid, y, y + height, self.stride, axis=-3)
            taps.append(jax.lax.slice_in_dim(lines, x, x + width, self.stride, axis=-2))
        joined = jnp.concatenate(taps)
        joined = jnp.moveaxis(joined, -1, -3) if self.examples_first else joined
        return joined.reshape(len(joined), *inner, -1)

    def across(
        self, values: Float[Array, "N Q"], combine: Callable[..., Array], neutral: float
    ) -> Float[Array, "N Q"]:
        """Replaces each value by its combination over all the windows that hold the same child."""
        if self.parent_grid == (1, 1):
            return values
        taps = self.apart(values).reshape(len(self.taps), -1, *self.parent_grid, self.batch)
        spread = []
        for corner, tap in zip(self.taps, taps, strict=True):
            margins = [
                (before, whole - before - reach, self.stride - 1)
                for before, whole, reach in zip(corner, self.child_grid, self._reach, strict=True)
            ]
            spread.append(jax.lax.pad(tap, jnp.float32(neutral), [(0, 0, 0), *margins, (0, 0, 0)]))
        return self.gather(functools.reduce(combine, spread))

    def apart(self, values: Float[Array, "*rest Q"]) -> Float[Array, "*rest P B"]:
        if self.examples_first:
            return values.reshape(*values.shape[:-1], self.batch, -1).swapaxes(-1, -2)
        return values.reshape(*values.shape[:-1], -1, self.batch)

    @property
    def taps(self) -> list[tuple[int, ...]]:
        return list(itertools.product(*map(range, self.size)))

    @property
    def _reach(self) -> list[int]:
        return [(count - 1) * self.stride + 1 for count in self.parent_grid]
