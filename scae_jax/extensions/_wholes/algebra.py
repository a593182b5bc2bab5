"""Linear algebra on batches of tiny matrices, written out so that it fuses and exports to ONNX."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def dot(pattern: str, a: ArrayLike, b: ArrayLike) -> Array:
    return jnp.einsum(pattern, a, b, precision=jax.lax.Precision.HIGHEST)


def solve(matrix: Float[Array, "B D D"], right: Float[Array, "B D E"]) -> Float[Array, "B D E"]:
    """By elimination without pivots, so the matrices must be positive definite."""
    size = matrix.shape[1]
    batch = max(len(matrix), len(right))
    sides = [jnp.broadcast_to(x, (batch, *x.shape[1:])) for x in (matrix, right)]
    rows = list(jnp.concatenate(sides, axis=2).swapaxes(0, 1))
    for n in range(size):
        pivot = rows[n] / rows[n][:, n : n + 1]
        rows = [pivot if m == n else row - row[:, n : n + 1] * pivot for m, row in enumerate(rows)]
    return jnp.stack(rows, axis=1)[..., size:]


def main_axis(covariance: Float[Array, "B D D"]) -> Float[Array, "B D"]:
    """A multiple of the leading eigenvector, which is all that a high power of the matrix keeps."""
    eye, power = jnp.eye(covariance.shape[1])[None], covariance + 1e-12
    for _ in range(5):
        power /= (power * eye).sum(axis=(1, 2), keepdims=True)
        power = (power[..., None] * power[:, None]).sum(axis=2)
    largest = jax.nn.one_hot((power * eye).sum(axis=1).argmax(axis=1), covariance.shape[1])
    return (power * largest[:, None]).sum(axis=2)
