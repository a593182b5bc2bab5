"""EM routing between matrix capsules (Hinton, Sabour and Frosst, 2018)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax._shapes import check_shapes
from scae_jax.kernels.cpu import routing as cpu
from scae_jax.kernels.cuda import routing as gpu
from scae_jax.kernels.cuda.runtime.call import on_gpus
from scae_jax.kernels.dispatch import dispatch
from scae_jax.kernels.routing_problem import Costs, Problem, make_costs
from scae_jax.kernels.sharding import by_shares
from scae_jax.kernels.tpu import routing as tpu
from scae_jax.kernels.tpu.pallas import TARGETS, on_tpus
from scae_jax.kernels.xla import routing as xla
from scae_jax.ops import _em_steps as reference
from scae_jax.ops._em_steps import RoutingHistory

_IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {
    "reference": reference.solve,
    "xla": xla.solve,
    "cpu": cpu.solve,
}
_IMPLEMENTATIONS |= on_gpus(gpu.solve) | on_tpus(tpu.solve)
# Class capsules have few votes, in one window that may not fit a TPU's fast memory.
_FOR_CLASSES = _IMPLEMENTATIONS | dict.fromkeys(TARGETS, xla.solve)


def conv_em_routing(
    pose: Float[ArrayLike, "B H W I 4 4"],
    activation: Float[ArrayLike, "B H W I"],
    weights: Float[ArrayLike, "kh kw I J D D"],
    beta_a: Float[ArrayLike, " J"],
    beta_u: Float[ArrayLike, " J"],
    *,
    stride: int,
    iterations: int = 3,
    final_lambda: ArrayLike = 0.01,
    min_variance: ArrayLike = 5e-4,
    cost_scale: ArrayLike = 1.0,
    implementation: str | None = None,
) -> tuple[Float[Array, "B h w J 4 4"], Float[Array, "B h w J"]]:
    """Routes children to J types of parent in each VALID window; returns (pose, activation).

    Procedure 1 of Hinton et al. (2018), between the convolutional capsules of their section 4.

    A vote is child pose @ weight, with D = 4. With D = 16, poses are treated as plain vectors.
    The iterations are those of `em_routing`, except that a child's assignments are normalised
    over every parent type at every position whose window holds it.

    >>> import jax.numpy as jnp
    >>> children = jnp.ones((1, 3, 3, 1, 4, 4)), jnp.ones((1, 3, 3, 1))
    >>> weights, beta = jnp.ones((2, 2, 1, 1, 4, 4)), jnp.zeros(1)
    >>> pose, _ = conv_em_routing(
    ...     *children, weights, beta, beta, stride=1, iterations=1, implementation="reference"
    ... )
    >>> pose.shape, round(float(pose.mean()), 2)  # Every vote is all fours.
    ((1, 2, 2, 1, 4, 4), 4.0)
    """
    costs = make_costs(beta_a, beta_u, iterations, final_lambda, min_variance, cost_scale)
    problem = _make_problem(pose, activation, weights, "kh kw I J D D", costs, stride)
    if min(problem.parent_grid) < 1:
        raise ValueError(
            f"A window of {problem.weights.shape[:2]} does not fit a grid of "
            f"{problem.pose.shape[1:3]}."
        )
    return _solve(problem, problem.parent_grid, _IMPLEMENTATIONS, implementation)


def class_em_routing(
    pose: Float[ArrayLike, "B H W I 4 4"],
    activation: Float[ArrayLike, "B H W I"],
    weights: Float[ArrayLike, "I J D D"],
    beta_a: Float[ArrayLike, " J"],
    beta_u: Float[ArrayLike, " J"],
    *,
    coordinate_addition: bool = True,
    iterations: int = 3,
    final_lambda: ArrayLike = 0.01,
    min_variance: ArrayLike = 5e-4,
    cost_scale: ArrayLike = 1.0,
    implementation: str | None = None,
) -> tuple[Float[Array, "B J 4 4"], Float[Array, "B J"]]:
    """Routes all children to J parents, with weights shared by all positions.

    Procedure 1 of Hinton et al. (2018), with the coordinate addition of their section 4.

    Coordinate addition adds (column + 0.5) / W to vote[0, 3] and (row + 0.5) / H to vote[1, 3].

    >>> import jax.numpy as jnp
    >>> children = jnp.zeros((1, 1, 2, 1, 4, 4)), jnp.array([[[[1.0], [0]]]])  # The left is on.
    >>> weights, beta = jnp.ones((1, 1, 4, 4)), jnp.zeros(1)
    >>> pose, _ = class_em_routing(
    ...     *children, weights, beta, beta, iterations=1, implementation="reference"
    ... )
    >>> [round(x, 2) for x in pose[0, 0, :2, 3].tolist()]
    [0.25, 0.5]
    """
    costs = make_costs(beta_a, beta_u, iterations, final_lambda, min_variance, cost_scale)
    problem = class_problem(pose, activation, weights, costs, coordinate_addition)
    return _solve(problem, (), _FOR_CLASSES, implementation)


def em_routing(
    votes: Float[ArrayLike, "B N J D"],
    activation: Float[ArrayLike, "B N"],
    beta_a: Float[ArrayLike, " J"],
    beta_u: Float[ArrayLike, " J"],
    *,
    iterations: int = 3,
    final_lambda: ArrayLike = 0.01,
    min_variance: ArrayLike = 5e-4,
    cost_scale: ArrayLike = 1.0,
) -> tuple[Float[Array, "B J D"], Float[Array, "B J"]]:
    """Routes the votes of N children to J parents; returns the parents' (pose, activation).

    Procedure 1 of Hinton et al. (2018).

    Assignments R start uniform. With r = R x child activation and S = sum r, each iteration t
    fits a diagonal Gaussian to the r-weighted votes, adds `min_variance`, and sets

        cost = cost_scale S sum_d (beta_u + log(variance_d) / 2)
        activation = sigmoid(final_lambda (1 - 0.95^(t + 1)) (beta_a - cost)).

    Then R becomes proportional to parent activation x the density of the vote.

    >>> import jax.numpy as jnp
    >>> votes, beta = jnp.array([1.0, 3]).reshape(1, 2, 1, 1), jnp.zeros(1)
    >>> pose, activation = em_routing(votes, jnp.ones((1, 2)), beta, beta)
    >>> round(pose.item(), 2), round(activation.item(), 2)  # A variance of 1 costs nothing.
    (2.0, 0.5)
    """
    history = em_routing_history(
        votes,
        activation,
        beta_a,
        beta_u,
        iterations=iterations,
        final_lambda=final_lambda,
        min_variance=min_variance,
        cost_scale=cost_scale,
    )
    return history.pose[-1], history.activation[-1]


def em_routing_history(
    votes: Float[ArrayLike, "B N J D"],
    activation: Float[ArrayLike, "B N"],
    beta_a: Float[ArrayLike, " J"],
    beta_u: Float[ArrayLike, " J"],
    *,
    iterations: int = 3,
    final_lambda: ArrayLike = 0.01,
    min_variance: ArrayLike = 5e-4,
    cost_scale: ArrayLike = 1.0,
) -> RoutingHistory:
    """As `em_routing`, but returns every iteration's assignments, fit and free energy.

    These are the steps of Procedure 1 of Hinton et al. (2018).

    >>> import jax.numpy as jnp
    >>> votes, beta = jnp.array([1.0, 3]).reshape(1, 2, 1, 1), jnp.zeros(1)
    >>> history = em_routing_history(votes, jnp.ones((1, 2)), beta, beta)
    >>> [round(mean, 2) for mean in history.pose.ravel().tolist()]  # One parent keeps both votes.
    [2.0, 2.0, 2.0]
    """
    sizes = check_shapes(
        votes=(votes, "B N J D"), activation=(activation, "B N"), beta_a=(beta_a, "J")
    )
    costs = make_costs(beta_a, beta_u, iterations, final_lambda, min_variance, cost_scale)

    def one_example(votes: Array, activation: Array, costs: Costs) -> RoutingHistory:
        history = reference.route(votes[None], activation, np.arange(sizes["N"])[None], costs)
        without_positions: RoutingHistory = jax.tree.map(lambda x: x[:, 0], history)
        return without_positions

    arrays = (jnp.asarray(x, jnp.float32) for x in (votes, activation))
    over_examples = jax.vmap(one_example, (0, 0, None), out_axes=1)
    history: RoutingHistory = by_shares(over_examples, (*arrays, costs), (0, 0, None), out_axis=1)
    return history


def _solve(
    problem: Problem, grid: tuple[int, ...], ways: dict[str, Callable[..., Any]], name: str | None
) -> tuple[Array, Array]:
    axes = (problem.replace(pose=0, activation=0, weights=None, offsets=None, costs=None),)

    def solve(problem: Problem) -> tuple[Array, Array]:
        pose, activation = dispatch("em_routing", ways, name, problem, axes=axes)
        shape = (pose.shape[0], *grid, activation.shape[-1])
        return pose.reshape(*shape, 4, 4), activation.reshape(shape)

    parents: tuple[Array, Array] = by_shares(solve, (problem,), axes)
    return parents


def class_problem(
    pose: ArrayLike, activation: ArrayLike, weights: ArrayLike, costs: Costs, coordinates: bool
) -> Problem:
    problem = _make_problem(pose, activation, weights, "I J D D", costs, stride=1)
    height, width = problem.pose.shape[1:3]
    offsets = np.zeros((height, width, 4, 4), np.float32)
    offsets[..., 0, 3] = (np.arange(width) + 0.5) / width
    offsets[..., 1, 3] = (np.arange(height)[:, None] + 0.5) / height
    return problem.replace(
        weights=jnp.broadcast_to(problem.weights, (height, width, *problem.weights.shape)),
        offsets=jnp.asarray(offsets.reshape(height, width, 16)) if coordinates else None,
    )


def _make_problem(
    pose: ArrayLike,
    activation: ArrayLike,
    weights: ArrayLike,
    weights_axes: str,
    costs: Costs,
    stride: int,
) -> Problem:
    sizes = check_shapes(
        pose=(pose, "B H W I 4 4"),
        activation=(activation, "B H W I"),
        weights=(weights, weights_axes),
        beta_a=(costs.beta_a, "J"),
    )
    if sizes["D"] not in (4, 16):
        raise ValueError(f"weights must end in 4x4 or 16x16, not {sizes['D']}x{sizes['D']}.")
    if not isinstance(stride, int | np.integer) or stride < 1:
        raise ValueError(f"stride must be a Python int of at least 1, not {stride!r}.")
    pose, activation, weights = (jnp.asarray(x, jnp.float32) for x in (pose, activation, weights))
    return Problem(pose.reshape(*pose.shape[:4], 16), activation, weights, None, costs, int(stride))
