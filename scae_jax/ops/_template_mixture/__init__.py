"""The part decoder's image model: a Gaussian mixture of posed templates at every pixel."""

import functools
from collections.abc import Callable
from typing import Any

import flax.struct
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax.ops._cuda.call import on_gpus
from scae_jax.ops._dispatch import dispatch
from scae_jax.ops._pallas import on_tpus
from scae_jax.ops._shapes import check_shapes
from scae_jax.ops._sharding import by_shares
from scae_jax.ops._template_mixture import cpu, gpu, pallas, reference, xla
from scae_jax.ops._template_mixture.scene import EXAMPLE_AXES, Scene, make_scene

_IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {
    "reference": reference.log_prob,
    "xla": xla.log_prob,
    "cpu": cpu.log_prob,
}
_IMPLEMENTATIONS |= on_gpus(gpu.log_prob) | on_tpus(pallas.log_prob)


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

    The log of equation 10 of Kosiorek et al. (2019), with the warp and weights of 8 and 9.

    p(pixel) = sum_m softmax_m(alpha_m + log presence_m) N(pixel; color_m template_m, sigma^2),
    with the background as one more component. `pose` maps template to image coordinates, which
    both run from -1 to 1 between the centres of their first and last pixels. Templates and
    alpha are sampled bilinearly, with zeros outside.

    For tied alpha, pass `alpha=None` and a `temperature`: each channel's logit is then
    color x template / temperature, and `background_logit` may have one value per channel.

    >>> import jax.numpy as jnp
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
    arrays, axes = (image, scene, sigma), (0, EXAMPLE_AXES, None)
    return dispatch("template_mixture", _IMPLEMENTATIONS, implementation, *arrays, axes=axes)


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

    >>> import jax.numpy as jnp
    >>> white, pose, one = jnp.ones((1, 2, 2, 1)), jnp.eye(2, 3)[None, None], jnp.ones((1, 1))
    >>> parts = white, jnp.zeros((1, 2, 2)), pose, one, one[None]
    >>> picture = render_templates((2, 2), *parts, background=jnp.zeros(1), background_logit=0.0)
    >>> picture.mean.shape, round(float(picture.mean[0, 0, 0, 0]), 2)  # Half part, half background.
    ((1, 2, 2, 1), 0.5)
    """
    scene = make_scene(
        templates, alpha, pose, presence, color, background, background_logit, temperature
    )
    draw = functools.partial(_render, image_size)
    rendering: Rendering = by_shares(draw, (scene,), (EXAMPLE_AXES,))
    return rendering


def _render(image_size: tuple[int, int], scene: Scene) -> Rendering:
    means, log_weights = reference.components(scene, *image_size)
    weights = jnp.exp(log_weights)
    heaviest = jnp.argmax(log_weights, axis=1, keepdims=True)
    return Rendering(
        mean=(weights * means).sum(axis=1),
        mode=jnp.take_along_axis(means, heaviest, axis=1)[:, 0],
        warped=means[:, :-1],
        weights=weights[:, :-1],
    )
