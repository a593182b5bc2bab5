"""EM routing for accelerators.

The last axis of every large array is Q, parent positions x batch, which fills the lanes. Each
iteration computes its votes again, so the backward pass keeps only assignments.
"""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.ops._em_routing.problem import EPSILON, Costs, Problem


def solve(problem: Problem) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    batch, _, _, types, _ = problem.pose.shape
    parents, size = problem.weights.shape[3:5]
    pose = _windows(problem, problem.pose.transpose(3, 4, 1, 2, 0))
    activation = _windows(problem, problem.activation.transpose(3, 1, 2, 0))[:, None]
    weights = problem.weights.reshape(-1, parents, size, size)
    offsets = None
    if problem.offsets is not None:
        offsets = jnp.repeat(problem.offsets.reshape(-1, 16), types, axis=0)

    assignments = jnp.repeat(problem.uniform_assignments().T, batch, axis=1)[:, None]
    for iteration in range(problem.costs.iterations):
        step = jax.checkpoint(functools.partial(_iterate, iteration))
        mean, logit, logits = step(pose, weights, offsets, assignments * activation, problem.costs)
        if logits is not None:
            assignments = _softmax_per_child(problem, logits)
    return (
        mean.reshape(parents, 16, -1, batch).transpose(3, 2, 0, 1),
        jax.nn.sigmoid(logit).reshape(parents, -1, batch).transpose(2, 1, 0),
    )


def _iterate(
    iteration: int,
    pose: Float[Array, "N 16 Q"],
    weights: Float[Array, "N J D D"],
    offsets: Float[Array, "N 16"] | None,
    r: Float[Array, "N #J Q"],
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
    cost = costs.cost_scale * total * (16 * costs.beta_u[:, None] + log_spread)
    logit = costs.lambdas[iteration] * (costs.beta_a[:, None] - cost)
    if iteration == costs.iterations - 1:
        return mean, logit, None
    distance = (squares * (0.5 / variance)[None]).sum(axis=2)
    return mean, logit, (jax.nn.log_sigmoid(logit) - log_spread)[None] - distance


def _taps(problem: Problem) -> list[tuple[int, int]]:
    return list(itertools.product(*map(range, problem.weights.shape[:2])))


def _windows(problem: Problem, grid: Float[Array, "I *D H W B"]) -> Float[Array, "N *D Q"]:
    """Each parent position's children, by strided slices rather than a gather."""
    if problem.weights.shape[:2] == problem.pose.shape[1:3]:
        return jnp.moveaxis(grid, (-3, -2), (0, 1)).reshape(-1, *grid.shape[1:-3], grid.shape[-1])
    (rows, columns), stride = problem.parent_grid, problem.stride
    taps = []
    for y, x in _taps(problem):
        lines = jax.lax.slice_in_dim(grid, y, y + (rows - 1) * stride + 1, stride, axis=-3)
        taps.append(jax.lax.slice_in_dim(lines, x, x + (columns - 1) * stride + 1, stride, axis=-2))
    return jnp.concatenate(taps).reshape(len(taps) * len(grid), *grid.shape[1:-3], -1)


def _across_windows(
    problem: Problem, values: Float[Array, "N Q"], combine: Callable[..., Array], neutral: float
) -> Float[Array, "N Q"]:
    """Replaces each value by its combination over all the windows that hold the same child."""
    if problem.parent_grid == (1, 1):
        return values
    batch, height, width, types, _ = problem.pose.shape
    (rows, columns), stride = problem.parent_grid, problem.stride
    spread = []
    for (y, x), tap in zip(
        _taps(problem), values.reshape(-1, types, rows, columns, batch), strict=True
    ):
        down = (y, height - y - (rows - 1) * stride - 1, stride - 1)
        across = (x, width - x - (columns - 1) * stride - 1, stride - 1)
        spread.append(jax.lax.pad(tap, jnp.float32(neutral), [(0, 0, 0), down, across, (0, 0, 0)]))
    return _windows(problem, functools.reduce(combine, spread))


def _softmax_per_child(problem: Problem, logits: Float[Array, "N J Q"]) -> Float[Array, "N J Q"]:
    largest = jax.lax.stop_gradient(logits).max(axis=1)
    weights = jnp.exp(logits - _across_windows(problem, largest, jnp.maximum, -jnp.inf)[:, None])
    return weights / _across_windows(problem, weights.sum(axis=1), jnp.add, 0.0)[:, None]
