"""The edge image that SCAE reconstructs on natural pictures."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.shapes import check_shapes


def sobel_target(image: Float[Array, "B H W C"]) -> Float[Array, "B H W C"]:
    """Both Sobel gradients added, less their median, as a magnitude rescaled to 0..1.

    Each channel of each image is treated alone, with a reflected border.

    >>> step = jnp.array([0.0, 0, 0, 1, 1, 1]).reshape(1, 1, 6, 1)
    >>> sobel_target(step).round(3).ravel().tolist()
    [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]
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
    """One of the values, never a mean of two: TensorFlow's "nearest" percentile."""
    batch, height, width, channels = edges.shape
    values = edges.transpose(0, 3, 1, 2).reshape(batch, channels, height * width)
    last = height * width - 1
    rank = last - round(last / 2)
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values), jnp.uint32)
    ordered = jnp.where(bits >> 31, ~bits, bits | jnp.uint32(1 << 31))  # Sorts as the floats do.
    # Sorting is ten times slower on a CPU, and counting takes a GPU a hundred launches.
    sorting, counting = (functools.partial(f, rank=rank) for f in (_by_sorting, _by_counting))
    found = jax.lax.platform_dependent(ordered, cuda=sorting, default=counting)
    return jnp.where(ordered == found, values, -jnp.inf).max(axis=-1)[:, None, None]


def _by_sorting(ordered: Array, rank: int) -> Array:
    return jnp.sort(ordered, axis=-1, stable=False)[..., rank : rank + 1]


def _by_counting(ordered: Array, rank: int) -> Array:
    """Finds the value of that rank bit by bit."""

    def refine(place: Array, found: Array) -> Array:
        trial = found | (jnp.uint32(1 << 31) >> place.astype(jnp.uint32))
        return jnp.where((ordered < trial).sum(axis=-1, keepdims=True) <= rank, trial, found)

    return jax.lax.fori_loop(0, 32, refine, jnp.zeros_like(ordered[..., :1]))
