"""EM routing, transcribed directly. P parent positions each hear N children for J types."""

from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from scae_jax.kernels.routing_problem import EPSILON, Costs, Problem


class RoutingHistory(flax.struct.PyTreeNode):
    """Every iteration of routing, after its M step.

    The free energy is sum_j [a_j (cost_j - beta_a) - entropy(a_j) / lambda], which the
    activations minimise, plus sum_ij a_i R_ij [log R_ij - log a_j - log N(vote_ij)], which the
    E step minimises. Since lambda changes, it need not fall at every iteration.
    """

    assignments: Float[Array, "T *batch N J"]  # Those that the M step used.
    pose: Float[Array, "T *batch J D"]
    variance: Float[Array, "T *batch J D"]
    activation: Float[Array, "T *batch J"]
    free_energy: Float[Array, "T *batch"]  # noqa: F821


def votes_of(problem: Problem) -> Float[Array, "B P N J 16"]:
    batch, children = len(problem.pose), problem.children()
    *_, parents, size, _ = problem.weights.shape
    pose = problem.pose.reshape(batch, -1, 16 // size, size)[:, children]
    weights = problem.weights.reshape(-1, parents, size, size)
    votes = jnp.einsum("bpnxy,njyz->bpnjxz", pose, weights, precision=jax.lax.Precision.HIGHEST)
    votes = votes.reshape(batch, *children.shape, parents, 16)
    offsets = problem.offsets_by_child
    return votes if offsets is None else votes + offsets[None, None, :, None]


class Fit(NamedTuple):
    """Each parent's Gaussian, and the logit of its activation."""

    mean: Float[Array, "P J D"]
    variance: Float[Array, "P J D"]
    logit: Float[Array, "P J"]


def m_step(
    votes: Float[Array, "P N J D"],
    r: Float[Array, "P N J"],
    costs: Costs,
    inverse_temperature: Array,
) -> Fit:
    """Fits each parent to its votes V. `r` is each assignment R times its child's activation.

    In procedure 1 of Hinton et al. (2018), with S = sum_i r_i and d over a pose's entries:

        mean = sum_i r_i V_i / S
        variance = sum_i r_i (V_i - mean)^2 / S + min_variance
        cost = cost_scale S sum_d (beta_u + log(variance_d) / 2)
        activation = sigmoid(lambda (beta_a - cost))
    """
    r = r[..., None]
    total = r.sum(axis=1)
    mean = (r * votes).sum(axis=1) / (total + EPSILON)
    spread = (r * jnp.square(votes - mean[:, None])).sum(axis=1) / (total + EPSILON)
    variance = spread + costs.min_variance
    cost = (total * (costs.beta_u[None, :, None] + jnp.log(variance) / 2)).sum(axis=-1)
    return Fit(mean, variance, inverse_temperature * (costs.beta_a[None] - costs.cost_scale * cost))


def e_step(votes: Float[Array, "P N J D"], fit: Fit) -> Float[Array, "P N J"]:
    """The logits of the assignments: R_ij is proportional to a_j N(V_ij; mean_j, variance_j)."""
    density = norm.logpdf(votes, fit.mean[:, None], jnp.sqrt(fit.variance)[:, None]).sum(axis=-1)
    return jax.nn.log_sigmoid(fit.logit)[:, None] + density


def route(
    votes: Float[Array, "P N J D"],
    activation: Float[Array, " C"],
    children: Array | np.ndarray,
    costs: Costs,
) -> RoutingHistory:
    """Routes one example. `children[p, n]` says which of the C children cast `votes[p, n]`."""
    child_activation, history = activation[children][..., None], []
    # Not a constant, or XLA would spend seconds on its softmax while it compiles.
    logits = jnp.broadcast_to(0 * child_activation, votes.shape[:-1])
    for inverse_temperature in costs.lambdas:
        assignments = softmax_per_child(logits, children, len(activation))
        fit = m_step(votes, assignments * child_activation, costs, inverse_temperature)
        logits = e_step(votes, fit)

        # a (cost - beta_a) - entropy(a) / lambda, at the a that minimises it.
        switching = (-jax.nn.softplus(fit.logit) / inverse_temperature).sum(axis=1)
        mixing = child_activation * (xlogy(assignments, assignments) - assignments * logits)
        energy, parents = switching + mixing.sum(axis=(1, 2)), jax.nn.sigmoid(fit.logit)
        history.append(RoutingHistory(assignments, fit.mean, fit.variance, parents, energy))
    stacked: RoutingHistory = jax.tree.map(lambda *steps: jnp.stack(steps), *history)
    return stacked


def softmax_per_child(
    logits: Float[Array, "P N J"], children: Array | np.ndarray, count: int
) -> Array:
    """Over every parent type at every position whose window holds the child."""
    largest = jnp.full(count, -jnp.inf).at[children].max(jax.lax.stop_gradient(logits).max(axis=-1))
    weights = jnp.exp(logits - largest[children][..., None])
    return weights / jnp.zeros(count).at[children].add(weights.sum(axis=-1))[children][..., None]


def solve(problem: Problem) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    def one_example(votes: Array, activation: Array) -> tuple[Array, Array]:
        history = route(votes, activation.ravel(), problem.children(), problem.costs)
        return history.pose[-1], history.activation[-1]

    return jax.vmap(one_example)(votes_of(problem), problem.activation)
