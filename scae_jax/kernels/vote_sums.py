"""The two sums over votes V, as the derivatives of one number.

With d = V - centre, over children n, pose entries h and the powers k = 1, 2,

    F = sum r[b, p, n, j] coefficients[b, p, k, j, h] d[b, p, n, j, h]^k

Without a centre, k is only 1. An implementation is given `r`, and sums over children, which is
dF / d coefficients; or it is given `coefficients`, and sums over entries, which is dF / d r. So the
gradient of either is that of F, with its cotangent for the array that was missing. Only a
gradient has coefficients of both powers that are not 0.
"""

from collections.abc import Callable

import jax

from scae_jax.kernels.passes import Arrays, from_passes

Sweep = Callable[[Arrays, list[str]], Arrays]  # Finds "d_<name>" for each of the names.


def _missing(arrays: Arrays) -> str:
    return "coefficients" if "r" in arrays else "r"


def _forward(sweep: Sweep, learned: Arrays, tables: Arrays) -> tuple[jax.Array, list[Arrays]]:
    name = _missing(learned)
    return sweep(learned | tables, [name])[f"d_{name}"], [learned, tables]


def _backward(sweep: Sweep, saved: list[Arrays], cotangent: jax.Array) -> tuple[Arrays, None]:
    learned, tables = saved
    found = sweep(learned | tables | {_missing(learned): cotangent}, list(learned))
    return {name: found[f"d_{name}"] for name in learned}, None


sum_by = from_passes(_forward, _backward, 0)
