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

from scae_jax.kernels.passes import Arrays, Specs, through_kernels

Sweep = Callable[[Arrays, list[str]], Arrays]  # Finds "d_<name>" for each of the names.


def sum_by(sweep: Sweep, learned: Arrays, tables: Arrays) -> jax.Array:
    missing, names = "coefficients" if "r" in learned else "r", list(learned)

    def forward(arrays: Arrays) -> Arrays:
        return {"sum": sweep(arrays, [missing])[f"d_{missing}"]}

    def backward(arrays: Arrays, _: Specs) -> Arrays:
        arrays[missing] = arrays.pop("d_sum")
        return sweep(arrays, names)

    return through_kernels(forward, backward, learned, tables)["sum"]
