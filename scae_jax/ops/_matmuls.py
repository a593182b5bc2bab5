"""Many small matrix products: one for each capsule, or for each example."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.cpu.grouped_matmul import matmul
from scae_jax.kernels.dispatch import dispatch
from scae_jax.kernels.shapes import check_shapes


def _plainly(a: Array, b: Array) -> Array:
    return jnp.einsum("gmk,gkn->gmn" if b.ndim == 3 else "gmk,kn->gmn", a, b, precision="highest")


_WAYS = {"xla": _plainly, "cpu": matmul}


def grouped_matmul(
    a: Float[Array, "G B K"], b: Float[Array, "G K N"], *, implementation: str | None = None
) -> Float[Array, "G B N"]:
    """Each of G capsules has its own matrix."""
    check_shapes(a=(a, "G B K"), b=(b, "G K N"))
    return dispatch("grouped_matmul", _WAYS, implementation, a, b, axes=(1, None), out_axis=1)


def shared_matmul(
    a: Float[Array, "B M K"], b: Float[Array, "K N"], *, implementation: str | None = None
) -> Float[Array, "B M N"]:
    """One matrix for all. Taking an example at a time keeps it in a CPU's cache."""
    check_shapes(a=(a, "B M K"), b=(b, "K N"))
    return dispatch("shared_matmul", _WAYS, implementation, a, b, axes=(0, None))
