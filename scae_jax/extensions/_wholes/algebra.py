"""Linear algebra on batches of tiny matrices, written out so that it fuses and exports to ONNX."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def dot(pattern: str, a: ArrayLike, b: ArrayLike) -> Array:
    return jnp.einsum(pattern, a, b, precision=jax.lax.Precision.HIGHEST)


def solve(matrix: Float[Array, "B D D"], right: Float[Array, "B D E"]) -> Float[Array, "B D E"]:
    """By elimination without pivots, so the matrices must be positive definite."""
    rows = list(zip(matrix.swapaxes(0, 1), right.swapaxes(0, 1), strict=True))
    for n in range(len(rows)):
        pivot = [side / rows[n][0][:, n, None] for side in rows[n]]
        rows = [(a - a[:, n, None] * pivot[0], b - a[:, n, None] * pivot[1]) for a, b in rows]
        rows[n] = pivot[0], pivot[1]
    return jnp.stack([solved for _, solved in rows], axis=1)


def main_axis(covariance: Float[Array, "B D D"]) -> Float[Array, "B D"]:
    """A multiple of the leading eigenvector, which is all that a high power of the matrix keeps."""
    eye, power = jnp.eye(covariance.shape[1])[None], covariance + 1e-12
    for _ in range(5):
        power /= (power * eye).sum(axis=(1, 2), keepdims=True)
        power = (power[..., None] * power[:, None]).sum(axis=2)
    largest = jax.nn.one_hot((power * eye).sum(axis=1).argmax(axis=1), covariance.shape[1])
    return (power * largest[:, None]).sum(axis=2)


def square_root(matrix: Float[Array, "B 2 2"]) -> Float[Array, "B 2 2"]:
    """Of positive definite matrices, scaled to a determinant of 1."""
    (a, b), (_, d) = matrix.transpose(1, 2, 0)[..., None, None]
    root = jnp.sqrt(a * d - b * b)
    return (matrix + root * jnp.eye(2)[None]) * jax.lax.rsqrt(root * (a + d + 2 * root))
