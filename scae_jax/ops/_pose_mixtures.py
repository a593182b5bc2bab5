"""The object decoder's likelihoods: Gaussian mixtures of votes, with an outlier component."""

import math

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.numerics import HALF_LOG_TWO_PI, safe_log
from scae_jax.kernels.shapes import check_shapes

_OUTLIER_WEIGHT = 0.01
_OUTLIER_DENSITY = 0.01


class MixtureResult(flax.struct.PyTreeNode):
    """How well votes explain M parts or points, and which of K voters explains each."""

    log_prob: Float[Array, " B"]
    posterior: Float[Array, "B M K"]  # What is missing from 1 belongs to the outlier.
    winner: Array  # [B, M]: the likeliest voter, even where the posterior underflows.


def part_pose_mixture(
    pose: Float[Array, "B M D"],
    presence: Float[Array, "B M"],
    votes: Float[Array, "B K M D"],
    scale: Float[Array, "B K M"],
    vote_presence: Float[Array, "B K M"],
    *,
    normalize: bool = False,
) -> MixtureResult:
    """Scores each part's pose under the K objects' votes for that part.

    L_m = sum_k vote_presence N(pose_m; vote, scale^2 I) + 1e-4, and
    log_prob = sum_m presence_m log L_m. The weights are not normalised, as in the released
    code. `normalize=True` divides them by their sum over all objects and all their votes, and the
    outlier's 0.01, as in equation 11 of Kosiorek et al. (2019).

    >>> pose, votes = jnp.zeros((1, 1, 2)), jnp.zeros((1, 2, 1, 2))  # Two exact votes.
    >>> scale, weight = jnp.ones((1, 2, 1)), jnp.array([[[0.75], [0.25]]])
    >>> result = part_pose_mixture(pose, jnp.ones((1, 1)), votes, scale, weight)
    >>> round(result.log_prob.item(), 2), round(float(result.posterior[0, 0, 0]), 2)  # -log(2 pi)
    (-1.84, 0.75)
    """
    check_shapes(
        pose=(pose, "B M D"),
        presence=(presence, "B M"),
        votes=(votes, "B K M D"),
        scale=(scale, "B K M"),
        vote_presence=(vote_presence, "B K M"),
    )
    distance = jnp.square(pose[:, None] - votes).sum(axis=-1)
    joint = vote_scores(distance, pose.shape[-1], scale, vote_presence)
    weight = vote_presence if normalize else None
    return mixture_result(joint, *vote_posterior(joint), presence, weight)


def point_mixture(
    points: Float[Array, "B M 2"],
    presence: Float[Array, "B M"],
    votes: Float[Array, "B N 2"],
    scale: Float[Array, "B N"],
    vote_presence: Float[Array, "B N"],
) -> MixtureResult:
    """Scores every point under all N votes, with normalised weights.

    The log of equation 5 of Kosiorek et al. (2019), with an outlier component.

    >>> points, votes = jnp.zeros((1, 1, 2)), jnp.array([[[9.0, 9], [0, 0]]])
    >>> result = point_mixture(points, jnp.ones((1, 1)), votes, jnp.ones((1, 2)), jnp.ones((1, 2)))
    >>> round(result.log_prob.item(), 1), result.winner.item()  # -log(2 x 2 pi)
    (-2.5, 1)
    """
    check_shapes(
        points=(points, "B M D"),
        presence=(presence, "B M"),
        votes=(votes, "B N D"),
        scale=(scale, "B N"),
        vote_presence=(vote_presence, "B N"),
    )
    distance = jnp.square(points[:, None] - votes[:, :, None]).sum(axis=-1)
    joint = vote_scores(distance, points.shape[-1], scale[..., None], vote_presence[..., None])
    return mixture_result(joint, *vote_posterior(joint), presence, vote_presence[..., None])


def vote_scores(
    squared_distance: Float[Array, "B K M"], dimensions: int, scale: Array, weight: Array
) -> Float[Array, "B K M"]:
    """The log of each vote's weight times its density."""
    log_density = -0.5 * squared_distance / jnp.square(scale)
    log_density -= dimensions * (jnp.log(scale) + HALF_LOG_TWO_PI)
    return safe_log(weight) + log_density


def vote_posterior(joint: Float[Array, "B K M"]) -> tuple[Float[Array, "B M"], Array]:
    """Each part's log-likelihood, with the outlier component, and each voter's share of it."""
    log_likelihood = jnp.logaddexp(
        jax.nn.logsumexp(joint, axis=1), math.log(_OUTLIER_WEIGHT * _OUTLIER_DENSITY)
    )
    return log_likelihood, jnp.exp(joint - log_likelihood[:, None])


def mixture_result(
    joint: Float[Array, "B K M"],
    log_likelihood: Float[Array, "B M"],
    posterior: Float[Array, "B K M"],
    presence: Float[Array, "B M"],
    weight_to_normalize: Array | None,
) -> MixtureResult:
    if weight_to_normalize is not None:
        log_likelihood -= jnp.log(weight_to_normalize.sum(axis=(1, 2)) + _OUTLIER_WEIGHT)[:, None]
    return MixtureResult(
        log_prob=(presence * log_likelihood).sum(axis=1),
        posterior=posterior.swapaxes(1, 2),
        winner=jnp.argmax(joint, axis=1),
    )
