"""`Windows` as TPU kernels that copy stretches of lanes. XLA takes ten passes for the same."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array, Float

from scae_jax.kernels.passes import from_passes
from scae_jax.kernels.tpu.pallas import Along, Refs, launch, pad_to
from scae_jax.kernels.xla.routing_windows import Windows

TILE = 128
_MOST_COPIES = 1024  # They are unrolled.
_ROWS, _WIDEST = 16, 2**17  # Blocks of 8 MB, of which a kernel holds four.


@dataclasses.dataclass(frozen=True)
class TpuWindows:
    """Q is padded to `lanes`. Where the kernels do not suit, the `plain` windows do the work."""

    plain: Windows
    interpret: bool

    @property
    def positions(self) -> int:
        return self.plain.batch * math.prod(self.plain.parent_grid)

    @property
    def lanes(self) -> int:
        return -(-self.positions // TILE) * TILE

    @property
    def suits(self) -> bool:
        beyond = itertools.islice(self.copies(), _MOST_COPIES, None)
        w = self.plain
        fits = len(w.taps) * self.lanes + math.prod(w.child_grid) * w.batch <= _WIDEST
        return fits and next(beyond, None) is None

    def copies(self) -> Iterator[tuple[Any, Any]]:
        """Pairs of indices: into the flat grid, and into the windows [taps, rows, Q]."""
        w = self.plain
        (rows, columns), width = w.parent_grid, w.child_grid[1]
        run = columns if w.stride == 1 else 1
        places = itertools.product(enumerate(w.taps), range(rows), range(0, columns, run))
        for (tap, (y, x)), row, column in places:
            child = (row * w.stride + y) * width + column * w.stride + x
            lanes = (pl.ds(at * w.batch, run * w.batch) for at in (child, row * columns + column))
            yield (..., next(lanes)), (tap, ..., next(lanes))

    def gather(self, grid: Float[Array, "I *D H W B"]) -> Float[Array, "N *D Q"]:
        if not self.suits:
            return pad_to(self.plain.gather(grid), self.lanes)
        flat = grid.reshape(math.prod(grid.shape[:-3]), -1)
        return _gather(self, flat).reshape(-1, *grid.shape[1:-3], self.lanes)

    def across(
        self, values: Float[Array, "N Q"], combine: Any, neutral: float, padding: float
    ) -> Float[Array, "N Q"]:
        if not self.suits:
            combined = self.plain.across(values[:, : self.positions], combine, neutral)
            return pad_to(combined, self.lanes, value=padding)
        taps = values.reshape(len(self.plain.taps), -1, self.lanes)
        options = {"combine": combine, "neutral": neutral, "padding": padding}
        found = self.run("values", taps, ("grid", "windows"), **options)
        return found["windows"].reshape(values.shape)

    def run(
        self, name: str, array: Array, outputs: tuple[str, ...], **options: Any
    ) -> dict[str, Array]:
        w, rows = self.plain, array.shape[-2]
        shapes = {
            "grid": (rows, math.prod(w.child_grid) * w.batch),
            "windows": (len(w.taps), rows, self.lanes),
        }
        axes = (..., Along(0, min(rows, _ROWS)), None)
        return launch(
            routing_windows,
            (pl.cdiv(rows, _ROWS),),
            {name: (array, axes)},
            {output: (shapes[output], axes) for output in outputs},
            interpret=self.interpret,
            copies=self.copies,
            **options,
        )


def routing_windows(
    refs: Refs,
    copies: Callable[[], Iterator[tuple[Any, Any]]],
    combine: Callable[..., Array] = jnp.add,
    neutral: float = 0.0,
    padding: float = 0.0,
) -> None:
    """Combines `values`, if given, into the grid; and copies the grid to `windows`, if wanted."""
    if hasattr(refs, "values"):
        refs.grid[...] = jnp.full(refs.grid.shape, neutral, jnp.float32)
        for in_grid, in_windows in copies():
            refs.grid[in_grid] = combine(refs.grid[in_grid], refs.values[in_windows])
    if hasattr(refs, "windows"):
        refs.windows[...] = jnp.full(refs.windows.shape, padding, jnp.float32)
        for in_grid, in_windows in copies():
            refs.windows[in_windows] = refs.grid[in_grid]


_gather = from_passes(
    lambda windows, flat: (windows.run("grid", flat, ("windows",))["windows"], None),
    lambda windows, _, cotangent: (windows.run("values", cotangent, ("grid",))["grid"],),
    0,
)
