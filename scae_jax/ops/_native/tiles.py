"""The inner loop of every matrix product: TILE x PANEL sums that stay in registers."""

import math
from collections.abc import Sequence

from scae_jax.ops._native.language import Array, Variable, loop

TILE = 6
PANEL = 16


def multiply(sums: list[Variable], rows: Sequence[Array], panel: Array, step: int = 1) -> None:
    """sums[i] += row i @ panel, where a row is every `step`-th number from where it points."""
    depth = panel.shape[0]
    unroll = math.gcd(depth, 4) if depth > 16 else depth
    for start in loop(0, depth, unroll):
        for k in range(unroll):
            right = panel[start + k, :]
            for i, row in enumerate(rows):
                sums[i] += right * row.reshape(1)[(start + k) * step]
