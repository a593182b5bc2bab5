"""Losses on the activations of class capsules. Each returns one value per example."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int


def spread_loss(
    activation: Float[Array, "B J"], labels: Int[Array, " B"], margin: ArrayLike
) -> Float[Array, " B"]:
    """The sum over wrong classes of max(0, margin - (true activation - wrong activation))^2.

    Equation 3 of Hinton et al. (2018).

    >>> loss = spread_loss(jnp.array([[0.9, 0.7, 0.1]]), jnp.array([0]), margin=0.5)
    >>> round(loss.item(), 3)  # (0.5 - 0.2)^2
    0.09
    """
    is_true = jax.nn.one_hot(labels, activation.shape[-1])
    lead = (activation * is_true).sum(axis=-1, keepdims=True) - activation
    return (jnp.square(jax.nn.relu(margin - lead)) * (1 - is_true)).sum(axis=-1)


def spread_margin(progress: ArrayLike) -> Array:
    """The authors' margin, from 0.2 to 0.9, with their 300,000 steps as `progress` 0 to 1.

    This is their code's sigmoid; section 4.1 of Hinton et al. (2018) describes a straight line.

    >>> round(float(spread_margin(2 / 3)), 3)  # 0.2 + 0.79 sigmoid(0)
    0.595
    """
    return 0.2 + 0.79 * jax.nn.sigmoid(6.0 * jnp.asarray(progress) - 4)


def margin_loss(
    activation: Float[Array, "B J"], labels: Int[Array, " B"] | Bool[Array, "B J"]
) -> Float[Array, " B"]:
    """Wants the true class above 0.9 and, at half weight, the rest below 0.1.

    Equation 4 of Sabour et al. (2017), summed over classes. `labels` may mark several classes.

    >>> loss = margin_loss(jnp.array([[0.6, 0.3]]), jnp.array([0]))
    >>> round(loss.item(), 3)  # 0.3^2 + 0.2^2 / 2
    0.11
    """
    is_true = marks_of(labels, activation)
    too_low, too_high = jax.nn.relu(0.9 - activation), jax.nn.relu(activation - 0.1)
    return (is_true * too_low**2 + 0.5 * (1 - is_true) * too_high**2).sum(axis=-1)


def marks_of(labels: Array, like: Float[Array, "B J"]) -> Float[Array, "B J"]:
    """1 for each true class, whether `labels` number the classes or mark them."""
    are_marks = jnp.ndim(labels) == like.ndim and jnp.issubdtype(jnp.result_type(labels), bool)
    return jnp.asarray(labels, like.dtype) if are_marks else jax.nn.one_hot(labels, like.shape[-1])
