"""Gradient-sign attacks, for measuring a classifier's robustness."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int


def gradient_sign_attack(
    logits_of: Callable[[Array], Array],
    images: Float[Array, "B H W C"],
    labels: Int[Array, " B"],
    epsilon: ArrayLike,
    *,
    steps: ArrayLike = 1,
    targeted: ArrayLike = False,
    loss: Callable[[Array, Array], Array] = optax.softmax_cross_entropy_with_integer_labels,
) -> Float[Array, "B H W C"]:
    """Moves pixels in 0..1 by at most `epsilon`, away from `labels` or, if targeted, to them.

    One step is FGSM. More are BIM, each of epsilon / steps. They follow `loss(logits, labels)`.
    Beware that a margin loss has no gradient on confident examples, which passes for robustness.

    >>> grey = jnp.full((1, 1, 2, 1), 0.5)  # Each pixel is the logit of one class.
    >>> gradient_sign_attack(lambda x: x[:, 0, :, 0], grey, jnp.array([0]), 0.25).ravel().tolist()
    [0.25, 0.75]
    """

    gradient = jax.grad(lambda x: jnp.sum(loss(logits_of(x), labels)))
    size = jnp.where(targeted, -1.0, 1.0) * epsilon / steps

    def step(_: Array, x: Array) -> Array:
        return jnp.clip(x + size * jnp.sign(gradient(x)), 0, 1)

    return jax.lax.fori_loop(0, steps, step, images)
