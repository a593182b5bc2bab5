"""The template mixture for accelerators: no gathers, and pixels in the last axis."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.numerics import HALF_LOG_TWO_PI
from scae_jax.kernels.scene import Scene, template_coordinates


def _interpolation_weights(position: Float[Array, "B M N"], size: int) -> Float[Array, "B M S N"]:
    """Each template line's share of each sample; all zero outside the template."""
    below = jnp.floor(position)[:, :, None]
    fraction = position[:, :, None] - below
    line = jnp.arange(size, dtype=position.dtype)[None, None, :, None]
    return (line == below) * (1 - fraction) + (line == below + 1) * fraction


@jax.checkpoint
def _sample(planes: Array, column: Array, row: Array) -> Float[Array, "B M P N"]:
    along_rows = jnp.einsum(
        "b" * (planes.ndim == 5) + "mhwp,bmwn->bmphn",
        planes,
        _interpolation_weights(column, planes.shape[-2]),
        precision=jax.lax.Precision.HIGHEST,
    )
    return (along_rows * _interpolation_weights(row, planes.shape[-3])[:, :, None]).sum(axis=3)


def log_prob(image: Float[Array, "B H W C"], scene: Scene, sigma: Array) -> Float[Array, " B"]:
    batch, height, width, channels = image.shape
    pixels = image.reshape(batch, height * width, channels).transpose(0, 2, 1)
    sampled = _sample(scene.planes, *template_coordinates(scene.to_template, height, width))

    means = scene.color[..., None] * sampled[:, :, :channels]
    logits = sampled[:, :, channels:] if scene.temperature is None else means / scene.temperature
    logits += scene.log_presence[:, :, None, None]
    fit = -0.5 * jnp.square((pixels[:, None] - means) / sigma)
    sums = (jax.nn.logsumexp(x, axis=1) for x in (logits + fit, logits))
    return add_background(pixels, scene, sigma, *sums)


def add_background(
    pixels: Float[Array, "B C N"],
    scene: Scene,
    sigma: Array,
    joint: Float[Array, "B C N"],
    normaliser: Float[Array, "B G N"],
) -> Float[Array, " B"]:
    """Finishes the likelihood from the parts' log sums of weight x fit, and of weight."""
    logit = scene.background_logit[None, :, None]
    fit = -0.5 * jnp.square((pixels - scene.background[None, :, None]) / sigma)
    log_prob = jnp.logaddexp(joint, logit + fit) - jnp.logaddexp(normaliser, logit)
    return (log_prob - jnp.log(sigma) - HALF_LOG_TWO_PI).sum(axis=(1, 2))
