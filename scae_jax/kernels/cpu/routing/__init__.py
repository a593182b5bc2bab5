"""EM routing and the sums over votes on CPUs: lays the arrays out, and calls the kernels."""

import math
from collections.abc import Callable, Collection

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.cpu.native.call import Spec, floats, kernel_call, reduction_tasks
from scae_jax.kernels.cpu.native.language import LANES
from scae_jax.kernels.cpu.native.tiles import register_lanes
from scae_jax.kernels.cpu.routing.backward import routing_backward
from scae_jax.kernels.cpu.routing.forward import routing_forward
from scae_jax.kernels.cpu.routing.sums import vote_sums
from scae_jax.kernels.cpu.routing.votes import COLUMNS, ROWS
from scae_jax.kernels.passes import Arrays
from scae_jax.kernels.routing_problem import Costs, Voters
from scae_jax.kernels.vote_sums import sum_by

Saved = tuple[Arrays, Arrays, Arrays]

_PER_EXAMPLE = ("pose", "activation", "r", "coefficients", "centre")
_LONGEST_RUN = 8 * 16  # In children times lanes. More would not fit the first cache.


def solve(voters: Voters, costs: Costs) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    (arrays, tables), parents = _lay_out(voters), voters.weights.shape[3]
    bias, gain, unit_cost, floor = jnp.unstack(costs.table(), axis=1)
    arrays |= {
        "activation": voters.child_activation.reshape(len(voters.child_pose), -1),
        "bias": _in_blocks(bias),
        "gain": gain[:, 0],
        "unit_cost": _in_blocks(unit_cost[0]),
        "min_variance": _in_blocks(floor[0], padding=1.0),  # Finite, whatever the floor.
    }
    mean, logit = _route(arrays, tables)
    pose = _by_parent(mean.transpose(0, 1, 4, 3, 2, 5), parents)
    return pose, jax.nn.sigmoid(_joined(logit, parents))


def sums(voters: Voters, given: Arrays) -> Array:
    (arrays, tables), parents = _lay_out(voters), voters.weights.shape[3]
    arrays |= {name: (_in_blocks if name == "r" else _by_entry)(x) for name, x in given.items()}
    return (_by_parent if "r" in given else _joined)(sum_by(_sweep, arrays, tables), parents)


def _lay_out(voters: Voters) -> tuple[Arrays, Arrays]:
    """What casting votes takes: arrays that have gradients, and tables that have none."""
    parents, size = voters.weights.shape[3:5]
    arrays = {
        "pose": voters.child_pose.reshape(len(voters.child_pose), -1, 16),
        "weights": _by_column(voters.weights.reshape(-1, parents, size, size)),
    }
    if voters.shifts is not None:
        arrays["shifts"] = _by_column(voters.shifts.reshape(-1, parents, ROWS, COLUMNS))
    # Each line of a window is a run of consecutive children.
    lines = (math.prod(voters.parent_grid), len(voters.weights), -1)
    tables = {
        "line_starts": jnp.asarray(voters.children.reshape(lines)[..., 0]),
        "uniform": jnp.asarray(voters.uniform_assignments().reshape(lines)),
        "is_parent": _in_blocks(jnp.ones(parents, jnp.float32)),
    }
    if voters.offsets is not None:
        tables["offsets"] = voters.offsets.reshape(-1, ROWS, COLUMNS)
    return arrays, tables


def _by_column(matrices: Float[Array, "N J d d"]) -> Float[Array, "blocks 4 N slots lanes"]:
    blocked = _in_blocks(jnp.moveaxis(matrices, 1, -1))
    children, size, _, blocks, lanes = blocked.shape
    # [N, inner, row, column, block, lane] to [block, column, N, row x inner, lane].
    split = blocked.reshape(children, size, -1, COLUMNS, blocks, lanes)
    return split.transpose(4, 3, 0, 2, 1, 5).reshape(blocks, COLUMNS, children, -1, lanes)


def _in_blocks(array: Float[Array, "*batch J"], padding: float = 0.0) -> Array:
    """Splits parent types into vectors: double ones if there are any, unless they pad much more."""
    parents = array.shape[-1]
    pads_little = -parents % (2 * LANES) < max(LANES, parents / 8)
    lanes = register_lanes() if pads_little else LANES
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -parents % lanes)]
    return jnp.pad(array, widths, constant_values=padding).reshape(*array.shape[:-1], -1, lanes)


def _joined(array: Float[Array, "*batch blocks lanes"], parents: int) -> Float[Array, "*batch J"]:
    return array.reshape(*array.shape[:-2], -1)[..., :parents]


def _by_entry(array: Float[Array, "*batch J 16"]) -> Float[Array, "*batch 4 4 blocks lanes"]:
    return _in_blocks(array.swapaxes(-1, -2).reshape(*array.shape[:-2], ROWS, COLUMNS, -1))


def _by_parent(array: Float[Array, "*batch 4 4 blocks lanes"], parents: int) -> Array:
    return _joined(array, parents).reshape(*array.shape[:-4], 16, parents).swapaxes(-1, -2)


def _sweep(arrays: Arrays, wanted: list[str]) -> Arrays:
    batch, positions = len(arrays["pose"]), len(arrays["uniform"])
    (blocks, _, window, _, lanes), powers = arrays["weights"].shape, 1 + ("centre" in arrays)
    if "weights" in wanted:
        return _gradients(vote_sums, reduction_tasks(batch), arrays, wanted, {}, (1, powers))
    shapes = {"r": (window,), "coefficients": (powers, ROWS, COLUMNS)}
    outputs = {f"d_{x}": floats(batch, positions, *shapes[x], blocks, lanes) for x in wanted}
    return kernel_call(vote_sums, tasks=batch, inputs=arrays, outputs=outputs)


def _gradients(
    kernel: Callable[..., None],
    tasks: int,
    inputs: Arrays,
    learned: Collection[str],
    scratch: dict[str, Spec],
    lines: tuple[int, int],
) -> Arrays:
    """Calls a kernel that ends in `undo_votes`, with so many `lines` of so many terms."""
    blocks, _, _, slots, lanes = inputs["weights"].shape
    positions, _, length = inputs["uniform"].shape
    longest = max(4, _LONGEST_RUN // (blocks * lanes))  # Shorter ones read memory in crumbs.
    run = max(n for n in range(1, longest + 1) if length % n == 0)
    scratch = scratch | {
        "slopes": floats(positions, blocks, COLUMNS, ROWS, *lines, lanes),
        "factors": floats(run, lines[0], lanes),
        "d_votes": floats(blocks, run, COLUMNS, ROWS, lanes),
        "run_weights": floats(blocks, run, COLUMNS, slots, lanes),
        "d_run_weights": floats(blocks, run, COLUMNS, slots, lanes),
    }
    shared = [f"d_{name}" for name in learned if name not in _PER_EXAMPLE]
    outputs = {f"d_{name}": floats(*inputs[name].shape) for name in learned}
    outputs |= {name: floats(tasks, *outputs[name].shape) for name in shared}
    found = kernel_call(kernel, tasks=tasks, inputs=inputs, outputs=outputs, scratch=scratch)
    # A product, since XLA would fuse additions into the slow transposition that follows them.
    return found | {name: jnp.tensordot(jnp.ones(tasks), found[name], 1) for name in shared}


def _shared_scratch(arrays: Arrays, *per_child: str) -> dict[str, Spec]:
    """With arrays of those names that have one number for each child."""
    children = -(-arrays["activation"].shape[1] // LANES) * LANES
    window, _, lanes = arrays["weights"].shape[2:]
    vectors = {"per_child": floats(children, lanes), "kept": floats(window, ROWS, lanes)}
    return vectors | dict.fromkeys(per_child, floats(children))


def _forward(
    arrays: Arrays, tables: Arrays, saves: bool = True
) -> tuple[tuple[Array, Array], Saved]:
    batch, iterations, positions = len(arrays["pose"]), len(arrays["gain"]), len(tables["uniform"])
    blocks, _, window, _, lanes = arrays["weights"].shape
    parents, per_vote = (batch, iterations, positions, blocks), (positions, blocks, window, lanes)
    outputs = dict.fromkeys(("minus_mean", "spread"), floats(*parents, COLUMNS, ROWS, lanes))
    outputs |= dict.fromkeys(("total", "log_spread", "logit"), floats(*parents, lanes))
    if saves:
        outputs["assignments"] = floats(batch, max(1, iterations - 1), *per_vote)
    scratch = _shared_scratch(arrays, "largest", "scale")
    scratch |= {"steps": floats(window, 2, lanes), "scores": floats(*per_vote)}
    results = kernel_call(
        routing_forward, tasks=batch, inputs=arrays | tables, outputs=outputs, scratch=scratch
    )
    return (-results["minus_mean"][:, -1], results["logit"][:, -1]), (arrays, tables, results)


def _backward(saved: Saved, cotangents: tuple[Array, Array]) -> tuple[Arrays, None]:
    arrays, tables, results = saved
    batch, iterations, *_, lanes = results["logit"].shape
    scratch = _shared_scratch(arrays, "d_child", "d_children") | {
        "d_r": floats(arrays["weights"].shape[2], lanes),
        "d_scores": floats(*results["assignments"].shape[1:]),
    }
    inputs = arrays | tables | results | {"d_mean": cotangents[0], "d_logit": cotangents[1]}
    tasks = min(batch, 2 * reduction_tasks(batch))
    found = _gradients(routing_backward, tasks, inputs, arrays, scratch, (2 * iterations - 1, 2))
    return {name: found[f"d_{name}"] for name in arrays}, None


_route = jax.custom_vjp(lambda arrays, tables: _forward(arrays, tables, saves=False)[0])
_route.defvjp(_forward, _backward)
