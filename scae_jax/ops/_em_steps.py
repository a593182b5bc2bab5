"""EM routing, transcribed directly. P parent positions each hear N children for J types."""

from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Float

from scae_jax.kernels.numerics import HALF_LOG_TWO_PI
from scae_jax.kernels.routing_problem import Costs
from scae_jax.kernels.shapes import check_shapes
from scae_jax.kernels.sharding import by_shares
from scae_jax.ops._votes import Routed, Votes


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


class Fit(NamedTuple):
    """Each parent's Gaussian, and the logit of its activation."""

    mean: Float[Array, "B P J D"]
    variance: Float[Array, "B P J D"]
    logit: Float[Array, "B P J"]


def m_step(votes: Votes, r: Float[Array, "B P N J"], costs: Costs, lambda_: Array) -> Fit:
    """Fits each parent to its votes V. `r` is each assignment R times its child's activation.

    In procedure 1 of Hinton et al. (2018), with S = sum_i r_i and d over a pose's entries:

        mean = sum_i r_i V_i / S
        variance = sum_i r_i (V_i - mean)^2 / S + min_variance
        cost = cost_scale S sum_d (beta_u + log(variance_d) / 2)
        activation = sigmoid(lambda (beta_a - cost))
    """
    total, mean, spread = votes.moments(r)
    variance = spread + costs.min_variance
    cost = (total * (costs.beta_u[None, None, :, None] + jnp.log(variance) / 2)).sum(axis=-1)
    return Fit(mean, variance, lambda_ * (costs.beta_a[None, None] - costs.cost_scale * cost))


def e_step(votes: Votes, fit: Fit) -> Float[Array, "B P N J"]:
    """The logits of the assignments: R_ij is proportional to a_j N(V_ij; mean_j, variance_j)."""
    log_peak = -(jnp.log(fit.variance) / 2 + HALF_LOG_TWO_PI).sum(axis=-1)
    distance = votes.sum_over_entries(0.5 / fit.variance, squared_from=fit.mean)
    return (jax.nn.log_sigmoid(fit.logit) + log_peak)[:, :, None] - distance


def iterate(votes: Votes, costs: Costs) -> list[RoutingHistory]:
    """One for each iteration, whose leading axes are [B, P]."""
    check_shapes(beta_a=(costs.beta_a, str(votes.shape[3])))
    activation, history = votes.activation[..., None], []
    assignments = jnp.broadcast_to(votes.uniform_assignments()[None, ..., None], votes.shape[:-1])
    for lambda_ in costs.lambdas:
        fit = m_step(votes, assignments * activation, costs, lambda_)
        logits = e_step(votes, fit)

        # a (cost - beta_a) - entropy(a) / lambda, at the a that minimises it.
        switching = (-jax.nn.softplus(fit.logit) / lambda_).sum(axis=-1)
        mixing = activation * (xlogy(assignments, assignments) - assignments * logits)
        energy, parents = switching + mixing.sum(axis=(2, 3)), jax.nn.sigmoid(fit.logit)
        history.append(RoutingHistory(assignments, fit.mean, fit.variance, parents, energy))
        assignments = votes.softmax(logits)
    return history


def route(votes: Votes, costs: Costs) -> Routed:
    last = by_shares(iterate, (votes, costs), (votes.axes, None))[-1]
    return Routed(last.pose, last.activation, last.assignments)
