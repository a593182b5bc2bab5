"""EM routing between matrix capsules (Hinton, Sabour and Frosst, 2018)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax.kernels.cpu import routing as cpu
from scae_jax.kernels.cuda import routing as gpu
from scae_jax.kernels.dispatch import dispatch
from scae_jax.kernels.routing_problem import Costs, make_costs
from scae_jax.kernels.shapes import check_shapes
from scae_jax.kernels.sharding import by_shares
from scae_jax.kernels.tpu import routing as tpu
from scae_jax.ops._em_steps import RoutingHistory, iterate, route
from scae_jax.ops._votes import Routed, Votes, class_votes, conv_votes


def _through_sums(name: str) -> Callable[..., Any]:
    return lambda votes, costs: route(votes.replace(implementation=name), costs)[:2]


# Class capsules have few votes, in one window that may not fit a TPU's fast memory.
_FOR_CLASSES = {name: _through_sums(name) for name in ("reference", "xla")}
_FOR_CLASSES |= {"cpu": cpu.solve, "gpu": gpu.solve}
_IMPLEMENTATIONS = _FOR_CLASSES | {"tpu": tpu.solve}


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

    >>> children = jnp.ones((1, 3, 3, 1, 4, 4)), jnp.ones((1, 3, 3, 1))
    >>> weights, beta = jnp.ones((2, 2, 1, 1, 4, 4)), jnp.zeros(1)
    >>> pose, _ = conv_em_routing(
    ...     *children, weights, beta, beta, stride=1, iterations=1, implementation="reference"
    ... )
    >>> pose.shape, round(float(pose.mean()), 2)  # Every vote is all fours.
    ((1, 2, 2, 1, 4, 4), 4.0)
    """
    costs = make_costs(beta_a, beta_u, iterations, final_lambda, min_variance, cost_scale)
    votes = conv_votes(pose, activation, weights, stride=stride, implementation=implementation)
    return votes.on_grid(*solve(votes, costs))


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

    >>> children = jnp.zeros((1, 1, 2, 1, 4, 4)), jnp.array([[[[1.0], [0]]]])  # The left is on.
    >>> weights, beta = jnp.ones((1, 1, 4, 4)), jnp.zeros(1)
    >>> pose, _ = class_em_routing(
    ...     *children, weights, beta, beta, iterations=1, implementation="reference"
    ... )
    >>> [round(x, 2) for x in pose[0, 0, :2, 3].tolist()]
    [0.25, 0.5]
    """
    costs = make_costs(beta_a, beta_u, iterations, final_lambda, min_variance, cost_scale)
    votes = class_votes(pose, activation, weights, coordinate_addition=coordinate_addition)
    return votes.on_grid(*solve(votes.replace(implementation=implementation), costs))


def em_route_votes(
    votes: Votes, beta_a: Float[ArrayLike, " J"], beta_u: Float[ArrayLike, " J"], **options: Any
) -> tuple[Float[Array, "B P J D"], Float[Array, "B P J"]]:
    """`em_routing` of these votes, with its options (Hinton et al. 2018, procedure 1).

    >>> children = jnp.ones((1, 2, 2, 1, 2, 2)), jnp.ones((1, 2, 2, 1))
    >>> votes = class_votes(*children, jnp.ones((1, 1, 2, 2)), coordinate_addition=False)
    >>> em_route_votes(votes, jnp.zeros(1), jnp.zeros(1))[0].tolist()
    [[[[2.0, 2.0, 2.0, 2.0]]]]
    """
    return solve(votes, make_costs(beta_a, beta_u, **options))


def uniform_routing(
    votes: Votes, beta_a: Float[ArrayLike, " J"], beta_u: Float[ArrayLike, " J"], **options: Any
) -> Routed:
    """The control: one M step of `em_route_votes`, with each child shared evenly among its parents.

    >>> children = jnp.ones((1, 1, 1, 1, 2, 2)), jnp.ones((1, 1, 1, 1))
    >>> votes = class_votes(*children, jnp.ones((1, 2, 2, 2)))
    >>> uniform_routing(votes, jnp.zeros(2), jnp.zeros(2)).assignments.tolist()
    [[[[0.5, 0.5]]]]
    """
    return route(votes, make_costs(beta_a, beta_u, 1, **options))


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

    >>> votes, beta = jnp.array([1.0, 3]).reshape(1, 2, 1, 1), jnp.zeros(1)
    >>> pose, activation = em_routing(votes, jnp.ones((1, 2)), beta, beta)
    >>> round(pose.item(), 2), round(activation.item(), 2)  # A variance of 1 costs nothing.
    (2.0, 0.5)
    """
    costs = make_costs(beta_a, beta_u, iterations, final_lambda, min_variance, cost_scale)
    history = _history(votes, activation, costs)
    return history.pose[-1], history.activation[-1]


def em_routing_history(
    votes: Float[ArrayLike, "B N J D"],
    activation: Float[ArrayLike, "B N"],
    beta_a: Float[ArrayLike, " J"],
    beta_u: Float[ArrayLike, " J"],
    **options: Any,
) -> RoutingHistory:
    """As `em_routing`, but returns every iteration's assignments, fit and free energy.

    These are the steps of Procedure 1 of Hinton et al. (2018).

    >>> votes, beta = jnp.array([1.0, 3]).reshape(1, 2, 1, 1), jnp.zeros(1)
    >>> history = em_routing_history(votes, jnp.ones((1, 2)), beta, beta)
    >>> [round(mean, 2) for mean in history.pose.ravel().tolist()]  # One parent keeps both votes.
    [2.0, 2.0, 2.0]
    """
    return _history(votes, activation, make_costs(beta_a, beta_u, **options))


def _history(votes: ArrayLike, activation: ArrayLike, costs: Costs) -> RoutingHistory:
    check_shapes(votes=(votes, "B N J D"), activation=(activation, "B N"))

    def on_a_share(values: Array, activation: Array, costs: Costs) -> Any:
        # One window of children, whose poses and weights the stored votes replace.
        children, weights = activation[:, None, None], jnp.zeros((*values.shape[1:3], 1, 1))
        votes = class_votes(children[..., None, None], children, weights, coordinate_addition=False)
        steps = iterate(votes.replace(stored=values[:, None]), costs)
        return jax.tree.map(lambda *steps: jnp.stack(steps)[:, :, 0], *steps)

    arrays = (jnp.asarray(x, jnp.float32) for x in (votes, activation))
    return by_shares(on_a_share, (*arrays, costs), (0, 0, None), out_axis=1)


def solve(votes: Votes, costs: Costs) -> tuple[Array, Array]:
    """With EM's own kernels, where they take these votes."""
    check_shapes(beta_a=(costs.beta_a, str(votes.shape[3])))
    if not votes.suit_kernels or votes.shifts is not None:
        return route(votes, costs)[:2]
    ways, axes = _IMPLEMENTATIONS if votes.grid else _FOR_CLASSES, (votes.axes, None)
    return dispatch("em_routing", ways, votes.implementation, votes, costs, axes=axes)
