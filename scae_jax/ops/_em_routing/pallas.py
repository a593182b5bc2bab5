"""EM routing with Pallas kernels. They visit the votes; XLA does what is per parent or child."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.ops._em_routing import pallas_kernels as kernels
from scae_jax.ops._em_routing.problem import EPSILON, Costs, Problem
from scae_jax.ops._em_routing.windows import Windows
from scae_jax.ops._pallas import Along, Target, pad_to

Arrays = dict[str, Array]

_TILE = {"gpu": 16, "tpu": 128}
_LONGEST_CHUNK = 128  # A TPU holds a chunk's weights in the lanes of its registers.
_NEVER = 1e30  # As a normaliser or minus a prior, it keeps padding from being assigned anything.
_FIT, _SLOPES = ("mean", "sharpness", "prior"), ("mean", "linear", "quadratic", "constant")


@dataclasses.dataclass(frozen=True)
class _Layout:
    """Arrays of children start with [chunks, chunk]; those of parents end with [J, Q], padded."""

    target: Target
    windows: Windows
    children: int
    parents: int
    size: int

    @property
    def chunks(self) -> int:
        fewest = -(-self.children // _LONGEST_CHUNK)
        return next(n for n in range(fewest, self.children + 1) if self.children % n == 0)

    @property
    def tile(self) -> int:
        return _TILE[self.target.platform]

    @property
    def positions(self) -> int:
        return self.windows.batch * math.prod(self.windows.parent_grid)

    @property
    def per_parent(self) -> tuple[int, int]:
        return self.target.padded(self.parents), -(-self.positions // self.tile) * self.tile

    def in_chunks(self, array: Float[Array, "N *D Q"], padding: float = 0.0) -> Array:
        array = pad_to(array, self.per_parent[1], value=padding)
        return array.reshape(self.chunks, -1, *array.shape[1:])

    def children_in_lanes(self, array: Float[Array, "N J *D"]) -> Array:
        array = jnp.moveaxis(array.reshape(self.chunks, -1, *array.shape[1:]), (2, 1), (-2, -1))
        return pad_to(array, self.per_parent[0], array.shape[-1])

    def across_windows(self, values: Array, combine: Any, neutral: float, padding: float) -> Array:
        values = values.reshape(self.children, -1)[:, : self.positions]
        return self.in_chunks(self.windows.across(values, combine, neutral), padding)

    def run(
        self, kernel: Callable[..., None], t: int, arrays: Arrays, names: list[str], **outputs: Any
    ) -> Arrays:
        """Gives a pass the votes' ingredients and `names`. Each output is one chunk's shape."""
        tiles, chunk = Along(0, self.tile), Along(1)

        def axes(name: str) -> tuple[Any, ...]:
            if name in ("weights", "offsets"):
                return (chunk,)
            return (
                (..., tiles) if name.rpartition("_")[0] in _FIT + _SLOPES else (chunk, ..., tiles)
            )

        grid = (self.per_parent[1] // self.tile, self.chunks)
        names = ["pose", "weights", *["offsets"] * ("offsets" in arrays), *names]
        return self.target.launch(
            kernel,
            grid,
            {name: (arrays[name], axes(name)) for name in names},
            {
                name: ((*grid, *shape), (Along(0), chunk))
                if name == "d_weights"
                else ((self.chunks, *shape), axes(name))
                for name, shape in outputs.items()
            },
            warps=min(16, max(1, self.per_parent[0] * self.tile // 32)),
            target=self.target,
            t=t,
        )


def solve(
    problem: Problem, *, target: Target
) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    windows, (types, parents, size) = Windows.of(problem), problem.weights.shape[2:5]
    weights = problem.weights.reshape(-1, parents, size, size)
    layout = _Layout(target, windows, len(weights), parents, size)
    by_column = problem.pose.reshape(*problem.pose.shape[:4], -1, size).transpose(3, 5, 4, 1, 2, 0)
    learned = {
        "pose": layout.in_chunks(
            windows.gather(by_column.reshape(types, 16, *by_column.shape[3:]))
        ),
        "activation": layout.in_chunks(windows.gather(problem.activation.transpose(3, 1, 2, 0))),
        "weights": layout.children_in_lanes(weights),
    }
    uniform = jnp.repeat(-jnp.log(problem.uniform_assignments().T), windows.batch, axis=1)
    fixed = {"normaliser_0": layout.in_chunks(uniform, _NEVER)}
    if (offsets := problem.offsets_by_child) is not None:
        offsets = offsets.reshape(len(offsets), 1, -1, size).repeat(parents, axis=1)
        fixed["offsets"] = layout.children_in_lanes(offsets)[:, None]

    mean, logit = (
        x[..., :parents, : layout.positions] for x in _route(layout, learned, fixed, problem.costs)
    )
    return windows.by_example(mean.reshape(16, parents, -1).swapaxes(0, 1), logit)


def _named(t: int, *names: str) -> list[str]:
    return [f"{name}_{t}" for name in names]


def _for_assignments(t: int) -> list[str]:
    return [f"normaliser_{t}", *(_named(t - 1, *_FIT) if t else [])]


def _fit(layout: _Layout, t: int, total: Array, spread: Array, costs: Costs) -> tuple[Array, ...]:
    """The sharpness and prior that an E step needs; after the last M step, the logit."""
    is_real = pad_to(jnp.ones((layout.parents, layout.positions)), *layout.per_parent) > 0
    variance = spread + jnp.where(is_real, costs.min_variance, 1.0)[None, None]
    log_spread = jnp.log(variance).sum(axis=(0, 1)) / 2
    beta_a, beta_u = (pad_to(beta, len(total)) for beta in (costs.beta_a, costs.beta_u))
    logit = costs.replace(beta_a=beta_a, beta_u=beta_u).logit(t, total, log_spread)
    if t == costs.iterations - 1:
        return (logit,)
    return 0.5 / variance, jnp.where(is_real, jax.nn.log_sigmoid(logit) - log_spread, -_NEVER)


def _forward(
    layout: _Layout, learned: Arrays, fixed: Arrays, costs: Costs
) -> tuple[tuple[Array, Array], tuple[Arrays, Costs]]:
    arrays = learned | fixed
    per_entry = (16 // layout.size, layout.size, *layout.per_parent)
    for t in range(costs.iterations):
        shapes = {"total": layout.per_parent, "mean": per_entry, "squares": per_entry}
        names = ["activation", *_for_assignments(t)]
        sums = layout.run(kernels.routing_moments, t, arrays, names, **shapes)
        total, totals = sums["total"].sum(axis=0), sums["total"][:, None, None]
        scale = 1 / (total + EPSILON)[None, None]
        mean = (totals * sums["mean"]).sum(axis=0) * scale
        spread = (sums["squares"] + totals * (sums["mean"] - mean[None]) ** 2).sum(axis=0) * scale
        arrays |= {f"total_{t}": total, f"mean_{t}": mean, f"spread_{t}": spread}

        fit = _fit(layout, t, total, spread, costs)
        if t < costs.iterations - 1:
            arrays[f"sharpness_{t}"], arrays[f"prior_{t}"] = fit
            shape = arrays["activation"].shape[1:]
            found = layout.run(
                kernels.routing_normaliser, t, arrays, _named(t, *_FIT), normaliser=shape
            )
            arrays[f"normaliser_{t + 1}"] = layout.across_windows(
                found["normaliser"], jnp.logaddexp, -jnp.inf, _NEVER
            )
    return (mean, fit[0]), (arrays, costs)


def _slopes(arrays: Arrays, t: int, d_total: Array, d_mean: Array, d_spread: Array) -> Arrays:
    scale = 1 / (arrays[f"total_{t}"] + EPSILON)[None, None]
    quadratic = d_spread * scale
    return {
        # EPSILON keeps the weighted deviations from summing to exactly 0.
        f"linear_{t}": (d_mean - 2 * EPSILON * quadratic * arrays[f"mean_{t}"]) * scale,
        f"quadratic_{t}": quadratic,
        f"constant_{t}": d_total - (quadratic * arrays[f"spread_{t}"]).sum(axis=(0, 1)),
    }


def _backward(
    layout: _Layout, saved: tuple[Arrays, Costs], cotangents: tuple[Array, ...]
) -> tuple[Arrays, None, Costs]:
    arrays, costs = dict(saved[0]), saved[1]
    d_mean, d_fit = cotangents[0], cotangents[1:]
    d_costs, d_activation = jax.tree.map(jnp.zeros_like, (costs, arrays["activation"]))
    everything = ["activation"]
    for t in reversed(range(costs.iterations)):
        moments = arrays[f"total_{t}"], arrays[f"spread_{t}"]
        _, pull_back = jax.vjp(functools.partial(_fit, layout, t), *moments, costs)
        d_total, d_spread, d_more = pull_back(d_fit)
        d_costs = jax.tree.map(jnp.add, d_costs, d_more)
        arrays |= _slopes(arrays, t, d_total, d_mean, d_spread)

        names, shape = _named(t, *_SLOPES) + _for_assignments(t), d_activation.shape[1:]
        d_child = layout.run(kernels.routing_child_gradient, t, arrays, names, d_child=shape)
        d_activation += d_child["d_child"]
        if t:
            arrays[f"d_child_{t}"] = layout.across_windows(d_child["d_child"], jnp.add, 0.0, 0.0)
            names += ["activation", f"d_child_{t}"]
            shapes = {"plain": d_total.shape, "first": d_mean.shape, "second": d_mean.shape}
            sums = layout.run(kernels.routing_fit_gradient, t, arrays, names, **shapes)
            plain, first, second = (partial.sum(axis=0) for partial in sums.values())
            d_mean, d_fit = 2 * arrays[f"sharpness_{t - 1}"] * first, (-second, plain)
        everything += names

    shapes = {f"d_{name}": arrays[name].shape[1:] for name in ("pose", "weights")}
    last = costs.iterations - 1
    found = layout.run(kernels.routing_vote_gradient, last, arrays, everything, **shapes)
    d_weights = found["d_weights"].sum(axis=0)
    return (
        {"pose": found["d_pose"], "activation": d_activation, "weights": d_weights},
        None,
        d_costs,
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _route(layout: _Layout, learned: Arrays, fixed: Arrays, costs: Costs) -> tuple[Array, Array]:
    return _forward(layout, learned, fixed, costs)[0]


_route.defvjp(_forward, _backward)
