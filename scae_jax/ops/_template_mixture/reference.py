"""The template mixture, transcribed directly."""

import functools

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from scae_jax.ops._template_mixture.scene import Scene, template_coordinates


def components(
    scene: Scene, height: int, width: int
) -> tuple[Float[Array, "B M+1 H W C"], Float[Array, "B M+1 H W G"]]:
    """The mean and log mixing weight of each part and, last, of the background."""
    batch, parts, channels = scene.color.shape
    column, row = template_coordinates(scene.to_template, height, width)

    sample = functools.partial(map_coordinates, order=1, mode="constant", cval=0.0)
    over_planes = jax.vmap(sample, in_axes=(-1, None), out_axes=-1)
    over_parts = jax.vmap(over_planes, in_axes=(0, 1), out_axes=1)
    sampled = over_parts(scene.planes, (row, column)).reshape(batch, parts, height, width, -1)

    means = scene.color[:, :, None, None] * sampled[..., :channels]
    logits = sampled[..., channels:] if scene.temperature is None else means / scene.temperature
    logits += scene.log_presence[:, :, None, None, None]

    def with_background(of_parts: Array, of_background: Array) -> Array:
        shape = (batch, 1, height, width, len(of_background))
        return jnp.concatenate([of_parts, jnp.broadcast_to(of_background, shape)], axis=1)

    logits = with_background(logits, scene.background_logit)
    return with_background(means, scene.background), jax.nn.log_softmax(logits, axis=1)


def log_prob(image: Float[Array, "B H W C"], scene: Scene, sigma: Array) -> Float[Array, " B"]:
    means, log_weights = components(scene, image.shape[1], image.shape[2])
    joint = log_weights + norm.logpdf(image[:, None], means, sigma)
    return jax.nn.logsumexp(joint, axis=1).sum(axis=(1, 2, 3))
