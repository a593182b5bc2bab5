"""Losses that make each example use few objects, and the batch use all of them."""

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.numerics import LOG_OF_ZERO, safe_log


class Sparsity(flax.struct.PyTreeNode):
    """`within` is a mean over this device's examples; `between` is of the whole batch."""

    within: Float[Array, ""]
    between: Float[Array, ""]


def prior_sparsity(
    presence: Float[Array, "B K"],
    num_classes: int,
    *,
    within_target: float | None = None,
    axis_name: str | None = None,
) -> Sparsity:
    """within = mean_b (sum_k p - K / classes)^2; between = mean_k (sum_b p - B / classes)^2.

    The two terms of the prior sparsity, equation 13 of Kosiorek et al. (2019).

    `within_target` takes the place of K / classes. `axis_name` names the mapped axis that the
    batch is split over, if any.

    >>> loss = prior_sparsity(jnp.array([[1.0, 0], [1, 0]]), num_classes=2)
    >>> float(loss.within), float(loss.between)  # One object each, but always the same.
    (0.0, 1.0)
    """
    target = presence.shape[1] / num_classes if within_target is None else within_target
    within = jnp.square(presence.sum(axis=1) - target)
    between = jnp.square(_sum_over_batch(presence - 1 / num_classes, axis_name))
    return Sparsity(within=within.mean(), between=between.mean())


def posterior_sparsity(presence: Float[Array, "B K"], *, axis_name: str | None = None) -> Sparsity:
    """The entropies of each example's normalised presences and of their batch sum.

    The posterior sparsity, equation 14 of Kosiorek et al. (2019), adds `within` and subtracts
    `between`.

    >>> loss = posterior_sparsity(jnp.array([[1.0, 0], [1, 1]]))
    >>> round(float(loss.within), 3), round(float(loss.between), 3)  # log(2) / 2, H(2/3, 1/3)
    (0.347, 0.637)
    """
    return Sparsity(
        within=_entropy(presence).mean(), between=_entropy(_sum_over_batch(presence, axis_name))
    )


def _sum_over_batch(values: Array, axis_name: str | None) -> Array:
    total = values.sum(axis=0)
    return total if axis_name is None else jax.lax.psum(total, axis_name)


def _entropy(weights: Array) -> Array:
    shares = weights / (weights.sum(axis=-1, keepdims=True) + 1e-8)
    log = safe_log(shares)
    # An absent object adds nothing. Its slope would be 1e8, over a sum that may be 1e-8.
    return -(shares * jnp.where(log == LOG_OF_ZERO, 0, log)).sum(axis=-1)
