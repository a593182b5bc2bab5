"""Which part and which object of an SCAE owns each pixel."""

import jax.numpy as jnp
from jaxtyping import Array, Int

from scae_jax.extensions import PhotoAppearance
from scae_jax.kernels.numerics import safe_log
from scae_jax.models import ScaeOutput

BACKGROUND = -1


def owners(output: ScaeOutput, sigma: float) -> tuple[Int[Array, "B H W"], Int[Array, "B H W"]]:
    """The part with the largest posterior at each pixel, and that part's object.

    A part owns only pixels that it explains better than no part would: better than the background's
    colour, and than black if parts are black outside their templates.
    """
    look = PhotoAppearance(**vars(output.appearance))
    target = look.unshaded(output.target)
    drawn = output.replace(appearance=look.flat()).render_parts()
    deviation = sigma if look.sigma is None else look.sigma

    def fit(means: Array) -> Array:
        return -0.5 * jnp.square((target[:, None] - means) / deviation).sum(axis=-1)

    weights, fits = drawn.weights.mean(axis=-1), fit(drawn.warped)
    behind = fit(look.background[None, None, None, None])
    empty = behind if look.transparent else jnp.maximum(behind, fit(jnp.zeros(())))
    is_inside = (drawn.warped > 0).any(axis=-1)
    scores = jnp.where(is_inside & (fits > empty), safe_log(weights) + fits, -jnp.inf)
    unowned = safe_log(1 - weights.sum(axis=1, keepdims=True)) + behind
    part = jnp.concatenate([unowned, scores], axis=1).argmax(axis=1) - 1
    objects = jnp.take_along_axis(output.mixture.winner[:, None], part.clip(0), axis=2)
    return part, jnp.where(part == BACKGROUND, BACKGROUND, objects)
