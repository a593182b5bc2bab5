"""The inner loop of every matrix product: TILE rows of sums, which stay in registers."""

import math
from collections.abc import Iterator, Sequence

from scae_jax.kernels.cpu.native import runtime
from scae_jax.kernels.cpu.native.language import LANES, Array, Operand, Span, Variable, loop

TILE = 6
PANEL = 16

Strip = tuple[Operand, int]  # A start and a length.


def register_lanes() -> int:
    return 2 * LANES if runtime.has_wide_vectors() else LANES


def panel_width(columns: int) -> int:
    """Divides columns that are whole PANELs. AVX-512 needs more than TILE sums to keep busy."""
    return math.gcd(columns, 4 * PANEL) if runtime.has_wide_vectors() else PANEL


def prefetch_row(start: Array, width: int) -> None:
    """A PANEL is one cache line."""
    for line in range(0, width, PANEL):
        start.reshape(1).at(line).prefetch()


def strips(count: int) -> Iterator[Strip]:
    """Each whole TILE of so many rows, and then any rest."""
    whole = count // TILE * TILE
    yield from ((first, TILE) for first in loop(0, whole, TILE))
    if whole < count:
        yield whole, count - whole


def multiply(
    sums: list[Variable],
    rows: Sequence[Array],
    panel: Array,
    step: int = 1,
    upcoming: Sequence[Array] = (),
) -> None:
    """sums[i] += row i @ panel, where a row is every `step`-th number from where it points.

    Meanwhile it prefetches the start of each `upcoming` array: a quarter of the panel's size.
    """
    depth, width = panel.shape[0], sums[0].lanes
    unroll = math.gcd(depth, 4) if depth > 16 else depth
    for start in loop(0, depth, unroll):
        for k in range(unroll):
            for array in upcoming if k * width % (4 * PANEL) == 0 else ():
                array.reshape(1).at((start + k) * (width // 4)).prefetch()
            right = panel[start + k, Span(0, width)]
            for i, row in enumerate(rows):
                sums[i] += right * row.reshape(1)[(start + k) * step]
