"""The part decoder's image model: a Gaussian mixture of posed templates at every pixel."""

import functools
from collections.abc import Callable
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jax.scipy.stats import norm
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax.kernels.cpu import mixture as cpu
from scae_jax.kernels.cuda import mixture as gpu
from scae_jax.kernels.dispatch import dispatch
from scae_jax.kernels.scene import Scene, make_scene, template_coordinates
from scae_jax.kernels.shapes import check_shapes
from scae_jax.kernels.sharding import by_shares
from scae_jax.kernels.tpu import mixture as tpu
from scae_jax.kernels.xla import mixture as xla


def template_mixture_log_prob(
    image: Float[ArrayLike, "B H W C"],
    templates: Float[ArrayLike, "M h w C"],
    alpha: Float[ArrayLike, "M h w"] | None,
    pose: Float[ArrayLike, "B M 2 3"],
    presence: Float[ArrayLike, "B M"],
    color: Float[ArrayLike, "B M C"],
    background: Float[ArrayLike, " C"],
    background_logit: ArrayLike,
    *,
    sigma: ArrayLike = 1.0,
    temperature: ArrayLike | None = None,
    implementation: str | None = None,
) -> Float[Array, " B"]:
    """The log-likelihood of each image, summed over pixels and channels.

    In Kosiorek et al. (2019), for each part m:

        T_m = template_m, warped by pose_m                              (8)
        w_m = softmax_m(alpha_m, warped likewise, + log presence_m)     (9)
        p(image) = prod_pixels sum_m w_m N(pixel; color_m T_m, sigma^2) (10)

    As in their code, the background is one more component, and equation 9 has exp(alpha) where the
    paper has alpha. `pose` maps template to image coordinates, which both run from -1 to 1 between
    the centres of their first and last pixels. Templates and alpha are sampled bilinearly, with
    zeros outside. With a leading axis B they are each image's own, and `xla` stands in for kernels.

    For tied alpha, pass `alpha=None` and a `temperature`: each channel's logit is then
    color x template / temperature, and `background_logit` may have one value per channel.

    >>> white, pose, one = jnp.ones((1, 2, 2, 1)), jnp.eye(2, 3)[None, None], jnp.ones((1, 1))
    >>> parts = white, jnp.zeros((1, 2, 2)), pose, one, one[None]
    >>> log_p = template_mixture_log_prob(white, *parts, one[0], 0.0, implementation="reference")
    >>> round(log_p.item(), 2)  # All is white, so each of 4 pixels has -log(2 pi) / 2.
    -3.68
    """
    scene = make_scene(
        templates, alpha, pose, presence, color, background, background_logit, temperature
    )
    check_shapes(color=(color, "B M C"), image=(image, "B H W C"), sigma=(sigma, ""))
    image, sigma = jnp.asarray(image, jnp.float32), jnp.asarray(sigma, jnp.float32)
    arrays, axes = (image, scene, sigma), (0, scene.axes, None)
    ways = _PLAIN if scene.has_own_templates else _PLAIN | _KERNELS
    return dispatch("template_mixture", ways, implementation, *arrays, axes=axes)


def _components(
    scene: Scene, height: int, width: int
) -> tuple[Float[Array, "B M+1 H W C"], Float[Array, "B M+1 H W G"]]:
    """Equations 8 and 9: the mean and log weight of each part, then of the background."""
    batch, parts, channels = scene.color.shape
    column, row = template_coordinates(scene.to_template, height, width)

    sample = functools.partial(map_coordinates, order=1, mode="constant", cval=0.0)
    over_planes = jax.vmap(sample, in_axes=(-1, None), out_axes=-1)
    over_images = jax.vmap(jax.vmap(over_planes), in_axes=(scene.axes.templates, 0))
    sampled = over_images(scene.planes, (row, column)).reshape(batch, parts, height, width, -1)

    means = scene.color[:, :, None, None] * sampled[..., :channels]
    logits = sampled[..., channels:] if scene.temperature is None else means / scene.temperature
    logits += scene.log_presence[:, :, None, None, None]

    def with_background(of_parts: Array, of_background: Array) -> Array:
        shape = (batch, 1, height, width, len(of_background))
        return jnp.concatenate([of_parts, jnp.broadcast_to(of_background, shape)], axis=1)

    logits = with_background(logits, scene.background_logit)
    return with_background(means, scene.background), jax.nn.log_softmax(logits, axis=1)


def _log_prob(image: Float[Array, "B H W C"], scene: Scene, sigma: Array) -> Float[Array, " B"]:
    """Equation 10."""
    means, log_weights = _components(scene, image.shape[1], image.shape[2])
    joint = log_weights + norm.logpdf(image[:, None], means, sigma)
    return jax.nn.logsumexp(joint, axis=1).sum(axis=(1, 2, 3))


_PLAIN: dict[str, Callable[..., Any]] = {"reference": _log_prob, "xla": xla.log_prob}
_KERNELS: dict[str, Any] = {"cpu": cpu.log_prob, "gpu": gpu.log_prob, "tpu": tpu.log_prob}


class Rendering(flax.struct.PyTreeNode):
    """Pictures of a template mixture."""

    mean: Float[Array, "B H W C"]
    mode: Float[Array, "B H W C"]  # At each pixel, the component with the largest weight.
    warped: Float[Array, "B M H W C"]  # Each coloured template in its pose.
    weights: Float[Array, "B M H W G"]  # G is 1, or C with tied alpha. The background has the rest.


def render_templates(
    image_size: tuple[int, int],
    templates: Float[ArrayLike, "M h w C"],
    alpha: Float[ArrayLike, "M h w"] | None,
    pose: Float[ArrayLike, "B M 2 3"],
    presence: Float[ArrayLike, "B M"],
    color: Float[ArrayLike, "B M C"],
    background: Float[ArrayLike, " C"],
    background_logit: ArrayLike,
    *,
    temperature: ArrayLike | None = None,
) -> Rendering:
    """Draws the mixture of `template_mixture_log_prob` on images of (height, width).

    `warped` and `weights` follow equations 8 and 9 of Kosiorek et al. (2019).

    >>> white, pose, one = jnp.ones((1, 2, 2, 1)), jnp.eye(2, 3)[None, None], jnp.ones((1, 1))
    >>> parts = white, jnp.zeros((1, 2, 2)), pose, one, one[None]
    >>> picture = render_templates((2, 2), *parts, background=jnp.zeros(1), background_logit=0.0)
    >>> picture.mean.shape, round(float(picture.mean[0, 0, 0, 0]), 2)  # Half part, half background.
    ((1, 2, 2, 1), 0.5)
    """
    scene = make_scene(
        templates, alpha, pose, presence, color, background, background_logit, temperature
    )
    return by_shares(functools.partial(_render, image_size), (scene,), (scene.axes,))


def _render(image_size: tuple[int, int], scene: Scene) -> Rendering:
    means, log_weights = _components(scene, *image_size)
    weights = jnp.exp(log_weights)
    heaviest = jnp.argmax(log_weights, axis=1, keepdims=True)
    return Rendering(
        mean=(weights * means).sum(axis=1),
        mode=jnp.take_along_axis(means, heaviest, axis=1)[:, 0],
        warped=means[:, :-1],
        weights=weights[:, :-1],
    )
