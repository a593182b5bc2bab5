"""EM routing for accelerators.

The last axis of every large array is Q, batch x parent positions, which fills the lanes. Each
iteration computes its votes again, so the backward pass keeps only assignments.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.routing_problem import EPSILON, Costs, Problem
from scae_jax.kernels.xla.routing_windows import Windows


def solve(problem: Problem) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    windows, (parents, size) = Windows.of(problem, examples_first=True), problem.weights.shape[3:5]
    pose = windows.gather(problem.pose.transpose(3, 4, 1, 2, 0))
    activation = windows.gather(problem.activation.transpose(3, 1, 2, 0))[:, None]
    weights = problem.weights.reshape(-1, parents, size, size)
    offsets = problem.offsets_by_child

    assignments = jnp.tile(problem.uniform_assignments().T, (1, windows.batch))[:, None]
    for iteration in range(problem.costs.iterations):
        step = jax.checkpoint(functools.partial(_iterate, iteration))
        mean, logit, logits = step(pose, weights, offsets, assignments * activation, problem.costs)
        if logits is not None:
            assignments = _softmax_per_child(windows, logits)
    return windows.by_example(mean, logit)


def _iterate(
    iteration: int,
    pose: Float[Array, "N 16 Q"],
    weights: Float[Array, "N J D D"],
    offsets: Float[Array, "N 16"] | None,
    r: Float[Array, "N J Q"],  # J may be 1.
    costs: Costs,
) -> tuple[Float[Array, "J 16 Q"], Float[Array, "J Q"], Float[Array, "N J Q"] | None]:
    """An M step and, unless it is the last, the logits of the E step."""
    children, parents, size, _ = weights.shape
    pose = pose.reshape(children, 1, 16 // size, size, 1, -1)
    # Multiplications and additions, which fuse into what reads them and stay float32.
    products = (pose[:, :, :, k] * weights[:, :, None, k, :, None] for k in range(size))
    votes = functools.reduce(jnp.add, products).reshape(children, parents, 16, -1)
    if offsets is not None:
        votes += offsets[:, None, :, None]

    total = r.sum(axis=0)
    shares = (r / (total[None] + EPSILON))[:, :, None]
    mean = (shares * votes).sum(axis=0)
    squares = jnp.square(votes - mean[None])
    variance = (shares * squares).sum(axis=0) + costs.min_variance
    log_spread = jnp.log(variance).sum(axis=1) / 2
    logit = costs.logit(iteration, total, log_spread)
    if iteration == costs.iterations - 1:
        return mean, logit, None
    distance = (squares * (0.5 / variance)[None]).sum(axis=2)
    return mean, logit, (jax.nn.log_sigmoid(logit) - log_spread)[None] - distance


def _softmax_per_child(windows: Windows, logits: Float[Array, "N J Q"]) -> Float[Array, "N J Q"]:
    largest = jax.lax.stop_gradient(logits).max(axis=1)
    weights = jnp.exp(logits - windows.across(largest, jnp.maximum, -jnp.inf)[:, None])
    return weights / windows.across(weights.sum(axis=1), jnp.add, 0.0)[:, None]
