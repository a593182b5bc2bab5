"""EM routing on CPUs: lays the arrays out for the fused kernels, and calls them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.ops._em_routing.cpu_backward import routing_backward
from scae_jax.ops._em_routing.cpu_forward import routing_forward
from scae_jax.ops._em_routing.cpu_votes import COLUMNS, ROWS
from scae_jax.ops._em_routing.problem import Problem
from scae_jax.ops._native.call import floats, kernel_call, reduction_tasks, sum_over_tasks
from scae_jax.ops._native.language import LANES

Arrays = dict[str, Array]

_PER_EXAMPLE = ("pose", "activation")


def solve(problem: Problem) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    batch, costs = len(problem.pose), problem.costs
    parents, size = problem.weights.shape[3:5]
    weights = _in_blocks(jnp.moveaxis(problem.weights.reshape(-1, parents, size, size), 1, -1))
    # [N, inner, row, column, block, lane] to [block, column, N, row x inner, lane].
    weights = weights.reshape(len(weights), size, -1, COLUMNS, *weights.shape[-2:])
    weights = weights.transpose(4, 3, 0, 2, 1, 5)
    arrays = {
        "pose": problem.pose.reshape(batch, -1, 16),
        "activation": problem.activation.reshape(batch, -1),
        "weights": weights.reshape(*weights.shape[:3], -1, LANES),
        # A parent's logit is bias - gain x total x (unit_cost + sum of log variances / 2).
        "bias": _in_blocks(costs.lambdas[:, None] * costs.beta_a[None]),
        "gain": costs.lambdas * costs.cost_scale,
        "unit_cost": _in_blocks(16 * costs.beta_u),
        # Padding gets 1, so that it stays finite whatever the floor.
        "min_variance": _in_blocks(jnp.broadcast_to(costs.min_variance, (parents,)), padding=1.0),
    }
    tables = {
        "children": jnp.asarray(problem.children()),
        "uniform": jnp.asarray(problem.uniform_assignments()),
        "is_parent": _in_blocks(jnp.ones(parents, jnp.float32)),
    }
    if (offsets := problem.offsets_by_child) is not None:
        tables["offsets"] = offsets.reshape(-1, ROWS, COLUMNS).transpose(2, 0, 1)

    mean, logit = _route(arrays, tables)
    positions = mean.shape[1]
    pose = mean.transpose(0, 1, 2, 5, 4, 3).reshape(batch, positions, -1, 16)
    return pose[:, :, :parents], jax.nn.sigmoid(logit.reshape(batch, positions, -1)[:, :, :parents])


def _in_blocks(array: Float[Array, "*batch J"], padding: float = 0.0) -> Array:
    """Splits parent types into blocks of one vector each."""
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % LANES)]
    return jnp.pad(array, widths, constant_values=padding).reshape(*array.shape[:-1], -1, LANES)


def _forward(arrays: Arrays, tables: Arrays, *, for_gradients: bool) -> Arrays:
    batch, children = arrays["activation"].shape
    iterations, blocks, _ = arrays["bias"].shape
    positions, window = tables["children"].shape
    parents = (batch, iterations, positions, blocks)
    outputs = {
        "mean": floats(*parents, COLUMNS, ROWS, LANES),
        "spread": floats(*parents, COLUMNS, ROWS, LANES),
        "total": floats(*parents, LANES),
        "logit": floats(*parents, LANES),
    }
    scratch = {
        "votes": floats(window, ROWS, LANES),
        "r": floats(window, LANES),
        "per_child": floats(children, LANES),
        "largest": floats(children),
        "scale": floats(children),
    }
    assignments = (max(1, iterations - 1), positions, blocks, window, LANES)
    if for_gradients:
        outputs["assignments"] = floats(batch, *assignments)
    else:
        scratch["assignments"] = floats(*assignments)
    return kernel_call(
        routing_forward, tasks=batch, inputs=arrays | tables, outputs=outputs, scratch=scratch
    )


@jax.custom_vjp
def _route(arrays: Arrays, tables: Arrays) -> tuple[Array, Array]:
    results = _forward(arrays, tables, for_gradients=False)
    return results["mean"][:, -1], results["logit"][:, -1]


def _route_and_save(
    arrays: Arrays, tables: Arrays
) -> tuple[tuple[Array, Array], tuple[Arrays, Arrays, Arrays]]:
    results = _forward(arrays, tables, for_gradients=True)
    return (results["mean"][:, -1], results["logit"][:, -1]), (arrays, tables, results)


def _backward(
    saved: tuple[Arrays, Arrays, Arrays], cotangents: tuple[Array, Array]
) -> tuple[Arrays, None]:
    arrays, tables, results = saved
    batch, children = arrays["activation"].shape
    _, iterations, positions, blocks, _ = results["logit"].shape
    window = tables["children"].shape[1]
    tasks = reduction_tasks(batch)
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
        scratch={
            "deviations": floats(window, ROWS, LANES),
            "d_r": floats(window, LANES),
            "r": floats(window, iterations, LANES),
            "per_child": floats(children, LANES),
            "d_child": floats(children),
            "d_logits": floats(*results["assignments"].shape[1:]),
            "slopes": floats(iterations, positions, blocks, COLUMNS, 3, ROWS, LANES),
            "d_votes": floats(window, blocks, COLUMNS, ROWS, LANES),
        },
    )
    shared = {name: sum_over_tasks(gradients[f"d_{name}"]) for name in arrays.keys() - _PER_EXAMPLE}
    return shared | {name: gradients[f"d_{name}"] for name in _PER_EXAMPLE}, None


_route.defvjp(_route_and_save, _backward)
