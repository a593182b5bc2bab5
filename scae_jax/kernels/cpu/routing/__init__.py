"""EM routing on CPUs: lays the arrays out for the fused kernels, and calls them."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.cpu.native import runtime
from scae_jax.kernels.cpu.native.call import (
    Spec,
    floats,
    kernel_call,
    reduction_tasks,
    sum_over_tasks,
)
from scae_jax.kernels.cpu.native.language import LANES
from scae_jax.kernels.cpu.routing.backward import routing_backward
from scae_jax.kernels.cpu.routing.forward import routing_forward
from scae_jax.kernels.cpu.routing.votes import COLUMNS, ROWS
from scae_jax.kernels.routing_problem import Problem

Arrays = dict[str, Array]

_PER_EXAMPLE = ("pose", "activation")
_LONGEST_RUN = 8 * 16  # In children times lanes. More would not fit the first cache.


def solve(problem: Problem) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    batch, costs = len(problem.pose), problem.costs
    parents, size = problem.weights.shape[3:5]
    lanes = _lanes(parents)
    in_blocks = functools.partial(_in_blocks, lanes=lanes)
    weights = in_blocks(jnp.moveaxis(problem.weights.reshape(-1, parents, size, size), 1, -1))
    # [N, inner, row, column, block, lane] to [block, column, N, row x inner, lane].
    weights = weights.reshape(len(weights), size, -1, COLUMNS, *weights.shape[-2:])
    weights = weights.transpose(4, 3, 0, 2, 1, 5)
    arrays = {
        "pose": problem.pose.reshape(batch, -1, 16),
        "activation": problem.activation.reshape(batch, -1),
        "weights": weights.reshape(*weights.shape[:3], -1, lanes),
        # A parent's logit is bias - gain x total x (unit_cost + sum of log variances / 2).
        "bias": in_blocks(costs.lambdas[:, None] * costs.beta_a[None]),
        "gain": costs.lambdas * costs.cost_scale,
        "unit_cost": in_blocks(16 * costs.beta_u),
        # Padding gets 1, so that it stays finite whatever the floor.
        "min_variance": in_blocks(jnp.broadcast_to(costs.min_variance, (parents,)), padding=1.0),
    }
    # Each line of a window is a run of consecutive children.
    lines = (math.prod(problem.parent_grid), len(problem.weights), -1)
    tables = {
        "line_starts": jnp.asarray(problem.children().reshape(lines)[..., 0]),
        "uniform": jnp.asarray(problem.uniform_assignments().reshape(lines)),
        "is_parent": in_blocks(jnp.ones(parents, jnp.float32)),
    }
    if (offsets := problem.offsets_by_child) is not None:
        tables["offsets"] = offsets.reshape(-1, ROWS, COLUMNS)

    mean, logit = _route(arrays, tables)
    positions = mean.shape[1]
    pose = mean.transpose(0, 1, 2, 5, 4, 3).reshape(batch, positions, -1, 16)
    return pose[:, :, :parents], jax.nn.sigmoid(logit.reshape(batch, positions, -1)[:, :, :parents])


def _lanes(parents: int) -> int:
    """Double vectors where the processor has them, unless that means more padding."""
    return 2 * LANES if runtime.has_wide_vectors() and -parents % (2 * LANES) < LANES else LANES


def _in_blocks(array: Float[Array, "*batch J"], lanes: int, padding: float = 0.0) -> Array:
    """Splits parent types into blocks of one vector each."""
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % lanes)]
    return jnp.pad(array, widths, constant_values=padding).reshape(*array.shape[:-1], -1, lanes)


def _shared_scratch(arrays: Arrays, *per_child: str) -> dict[str, Spec]:
    """With arrays of those names that have one number for each child."""
    children = -(-arrays["activation"].shape[1] // LANES) * LANES
    window, _, lanes = arrays["weights"].shape[2:]
    vectors = {"per_child": floats(children, lanes), "kept": floats(window, ROWS, lanes)}
    return vectors | dict.fromkeys(per_child, floats(children))


def _forward(arrays: Arrays, tables: Arrays, *, for_gradients: bool) -> Arrays:
    batch, iterations, positions = len(arrays["pose"]), len(arrays["gain"]), len(tables["uniform"])
    blocks, _, window, _, lanes = arrays["weights"].shape
    parents, per_vote = (batch, iterations, positions, blocks), (positions, blocks, window, lanes)
    outputs = dict.fromkeys(("minus_mean", "spread"), floats(*parents, COLUMNS, ROWS, lanes))
    outputs |= dict.fromkeys(("total", "log_spread", "logit"), floats(*parents, lanes))
    if for_gradients:
        outputs["assignments"] = floats(batch, max(1, iterations - 1), *per_vote)
    scratch = _shared_scratch(arrays, "largest", "scale")
    scratch |= {"steps": floats(window, 2, lanes), "scores": floats(*per_vote)}
    return kernel_call(
        routing_forward, tasks=batch, inputs=arrays | tables, outputs=outputs, scratch=scratch
    )


@jax.custom_vjp
def _route(arrays: Arrays, tables: Arrays) -> tuple[Array, Array]:
    results = _forward(arrays, tables, for_gradients=False)
    return -results["minus_mean"][:, -1], results["logit"][:, -1]


def _route_and_save(
    arrays: Arrays, tables: Arrays
) -> tuple[tuple[Array, Array], tuple[Arrays, Arrays, Arrays]]:
    results = _forward(arrays, tables, for_gradients=True)
    return (-results["minus_mean"][:, -1], results["logit"][:, -1]), (arrays, tables, results)


def _backward(
    saved: tuple[Arrays, Arrays, Arrays], cotangents: tuple[Array, Array]
) -> tuple[Arrays, None]:
    arrays, tables, results = saved
    batch, iterations, positions, blocks, lanes = results["logit"].shape
    tasks = min(batch, 2 * reduction_tasks(batch))
    (window, slots), length = arrays["weights"].shape[2:4], tables["uniform"].shape[-1]
    longest = max(1, _LONGEST_RUN // (blocks * lanes))
    run = max(n for n in range(1, longest + 1) if length % n == 0)
    scratch = _shared_scratch(arrays, "d_child", "d_children")
    scratch |= dict.fromkeys(
        ("run_weights", "d_run_weights"), floats(blocks, run, COLUMNS, slots, lanes)
    )
    scratch |= {
        "d_r": floats(window, lanes),
        "d_scores": floats(*results["assignments"].shape[1:]),
        "slopes": floats(positions, blocks, COLUMNS, ROWS, 2 * iterations - 1, 2, lanes),
        "factors": floats(run, 2 * iterations - 1, lanes),
        "d_votes": floats(blocks, run, COLUMNS, ROWS, lanes),
    }
    gradients = kernel_call(
        routing_backward,
        tasks=tasks,
        inputs=arrays
        | tables
        | results
        | dict(zip(("d_mean", "d_logit"), cotangents, strict=True)),
        outputs={
            f"d_{name}": floats(*x.shape) if name in _PER_EXAMPLE else floats(tasks, *x.shape)
            for name, x in arrays.items()
        },
        scratch=scratch,
    )
    shared = {name: sum_over_tasks(gradients[f"d_{name}"]) for name in arrays.keys() - _PER_EXAMPLE}
    return shared | {name: gradients[f"d_{name}"] for name in _PER_EXAMPLE}, None


_route.defvjp(_route_and_save, _backward)
