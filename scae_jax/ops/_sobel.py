"""The edge image that SCAE reconstructs on natural pictures."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.ops._shapes import check_shapes


def sobel_target(image: Float[Array, "B H W C"]) -> Float[Array, "B H W C"]:
    """Both Sobel gradients added, less their median, as a magnitude rescaled to 0..1.

    Each channel of each image is treated alone, with a reflected border.
    """
    check_shapes(image=(image, "B H W C"))
    padded = jnp.pad(
        jnp.asarray(image, jnp.float32), [(0, 0), (1, 1), (1, 1), (0, 0)], mode="reflect"
    )
    # The two Sobel filters sum to 2 x [[-1, -1, 0], [-1, 0, 1], [0, 1, 1]].
    edges = 2 * (
        (padded[:, 2:, 2:] - padded[:, :-2, :-2])
        + (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1])
        + (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2])
    )
    magnitude = jnp.abs(edges - _median(edges))
    smallest = magnitude.min(axis=(1, 2), keepdims=True)
    return (magnitude - smallest) / (magnitude.max(axis=(1, 2), keepdims=True) - smallest + 1e-8)


def _median(edges: Array) -> Array:
    """One of the values, never a mean of two: TensorFlow's "nearest" percentile.

    Found bit by bit, by counting. Sorting is ten times slower.
    """
    batch, height, width, channels = edges.shape
    values = edges.transpose(0, 3, 1, 2).reshape(batch, channels, height * width)
    last = height * width - 1
    rank = last - round(last / 2)
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values), jnp.uint32)
    ordered = jnp.where(bits >> 31, ~bits, bits | jnp.uint32(1 << 31))  # Sorts as the floats do.

    def refine(place: Array, found: Array) -> Array:
        trial = found | (jnp.uint32(1 << 31) >> place.astype(jnp.uint32))
        return jnp.where((ordered < trial).sum(axis=-1, keepdims=True) <= rank, trial, found)

    found = jax.lax.fori_loop(0, 32, refine, jnp.zeros_like(ordered[..., :1]))
    return jnp.where(ordered == found, values, -jnp.inf).max(axis=-1)[:, None, None]
