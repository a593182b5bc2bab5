"""Convolutional EM routing with Pallas kernels for TPUs. Each pass over the votes is one launch."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.passes import Arrays, from_passes
from scae_jax.kernels.routing_problem import Costs, Voters
from scae_jax.kernels.tpu import routing_kernels as kernels
from scae_jax.kernels.tpu.pallas import Along, launch, pad_to, padded
from scae_jax.kernels.tpu.routing_windows import TILE, TpuWindows
from scae_jax.kernels.xla.routing_windows import Windows

_LANES = 128  # A TPU holds the weights of so many children in one register's lanes.
_NEVER = 1e30  # As a normaliser or minus a bias, it keeps padding from being assigned anything.
_FIT, _SLOPES = ("mean", "sharpness", "prior"), ("mean", "linear", "quadratic", "constant")
_STATISTICS = ("total", "log_spread", "logit")


@dataclasses.dataclass(frozen=True)
class _Layout:
    """Arrays of children are [N, ..., Q], and those of parents [..., J, Q], with J and Q padded."""

    windows: TpuWindows
    parents: int
    size: int

    @property
    def per_parent(self) -> tuple[int, int]:
        return padded(self.parents), self.windows.lanes

    def shapes(self, t: int, *names: str) -> dict[str, tuple[int, ...]]:
        entries = ("mean", "sharpness", "linear", "quadratic")
        pose = (16 // self.size, self.size)
        return {f"{name}_{t}": pose * (name in entries) + self.per_parent for name in names}

    def run(
        self,
        kernel: Callable[..., None],
        arrays: Arrays,
        names: Iterable[str],
        outputs: dict[str, tuple[int, ...]],
        **options: Any,
    ) -> Arrays:
        """Gives a pass the votes' ingredients, and `names`."""
        tiles = ..., Along(0, TILE)
        special: dict[str, Any] = {"weights": (), "costs": (), "d_weights": [Along(0)]}
        inputs = ("pose", "weights", "activation", *names)
        return launch(
            kernel,
            (self.per_parent[1] // TILE,),
            {name: (arrays[name], special.get(name, tiles)) for name in inputs},
            {name: (shape, special.get(name, tiles)) for name, shape in outputs.items()},
            interpret=self.windows.interpret,
            **options,
        )


def solve(
    voters: Voters, costs: Costs, *, interpret: bool
) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    windows = TpuWindows(Windows.of(voters, examples_first=False), interpret)
    types, parents, size = voters.weights.shape[2:5]
    layout = _Layout(windows, parents, size)
    by_column = voters.child_pose.reshape(*voters.child_pose.shape[:4], -1, size).transpose(
        3, 5, 4, 1, 2, 0
    )
    weights = voters.weights.reshape(-1, parents, size, size).transpose(2, 3, 1, 0)
    lanes = min(_LANES, weights.shape[-1])
    weights = pad_to(weights, layout.per_parent[0], -(-weights.shape[-1] // lanes) * lanes)
    learned = {
        "pose": windows.gather(by_column.reshape(types, 16, *by_column.shape[3:])),
        "activation": windows.gather(voters.child_activation.transpose(3, 1, 2, 0)),
        "weights": jnp.moveaxis(weights.reshape(*weights.shape[:3], -1, lanes), 3, 0),
    }
    uniform = jnp.repeat(-jnp.log(voters.uniform_assignments().T), windows.plain.batch, axis=1)
    results = _route(layout, learned, pad_to(uniform, windows.lanes, value=_NEVER), costs.table())
    mean, logit = (windows.plain.apart(x[..., :parents, : windows.positions]) for x in results)
    return mean.reshape(16, *logit.shape).T, jax.nn.sigmoid(logit).T


def _named(t: int, *names: str) -> list[str]:
    return [f"{name}_{t}" for name in names]


def _for_assignments(t: int) -> list[str]:
    return [f"normaliser_{t}", *(_named(t - 1, *_FIT) if t else [])]


def _for_score_gradients(t: int) -> list[str]:
    return [*_named(t, *_SLOPES, "d_child"), *_for_assignments(t)]


def _padded_costs(layout: _Layout, costs: Float[Array, "4 J"]) -> Float[Array, "4 J 1"]:
    rows = zip(costs, (-_NEVER, 0.0, 0.0, 1.0), strict=True)
    return jnp.stack([pad_to(row, layout.per_parent[0], value=x) for row, x in rows])[..., None]


def _forward(
    layout: _Layout, learned: Arrays, uniform: Array, costs: Float[Array, "T 4 J"]
) -> tuple[tuple[Array, Array], tuple[Arrays, Array]]:
    arrays = learned | {"normaliser_0": uniform}
    for t in range(len(costs)):
        last, normaliser = t == len(costs) - 1, f"normaliser_{t + 1}"
        arrays["costs"] = _padded_costs(layout, costs[t])
        outputs = layout.shapes(t, *_FIT, *_STATISTICS) | (
            {} if last else {normaliser: uniform.shape}
        )
        names = ["costs", *_for_assignments(t)]
        arrays |= layout.run(kernels.routing_forward, arrays, names, outputs, t=t, last=last)
        if not last:
            arrays[normaliser] = layout.windows.across(
                arrays[normaliser], jnp.logaddexp, -jnp.inf, _NEVER
            )
    return (arrays[f"mean_{t}"], arrays[f"logit_{t}"]), (arrays, costs)


def _backward(
    layout: _Layout, saved: tuple[Arrays, Array], cotangents: tuple[Array, Array]
) -> tuple[Arrays, None, Array]:
    arrays, costs = saved[0] | {"d_mean": cotangents[0], "d_logit": cotangents[1]}, saved[1]
    iterations, d_activation = range(len(costs)), jnp.zeros_like(arrays["activation"])
    for t in reversed(iterations):
        last, d_child = t == iterations[-1], f"d_child_{t}"
        arrays["costs"] = _padded_costs(layout, costs[t])
        names = ["costs", *_named(t, *_FIT, *_STATISTICS), *_for_assignments(t)]
        names += ["d_mean", "d_logit"] if last else _for_score_gradients(t + 1)
        outputs = layout.shapes(t, *_SLOPES[1:], "d_logit", "d_floor") | {
            d_child: d_activation.shape
        }
        arrays |= layout.run(kernels.routing_backward, arrays, names, outputs, t=t, last=last)
        d_activation += arrays[d_child]
        if t:
            arrays[d_child] = layout.windows.across(arrays[d_child], jnp.add, 0.0, 0.0)

    def through_costs(costs: Array) -> Array:
        """Has the gradient that the costs get."""
        terms = []
        for t, (bias, gain, unit_cost, floor) in enumerate(costs[..., None]):
            names = _named(t, "total", "log_spread", "d_logit", "d_floor")
            total, log_spread, d_logit, d_floor = (arrays[n][: layout.parents] for n in names)
            terms.append(
                d_logit * (bias - gain * total * (unit_cost + log_spread)) + d_floor * floor
            )
        return jnp.sum(sum(terms))

    tiles = layout.per_parent[1] // TILE
    outputs = {"d_pose": arrays["pose"].shape, "d_weights": (tiles, *arrays["weights"].shape)}
    names = [name for t in iterations for name in _for_score_gradients(t)]
    found = layout.run(
        kernels.routing_votes_backward, arrays, names, outputs, iterations=len(iterations)
    )
    d_learned = {
        "pose": found["d_pose"],
        "activation": d_activation,
        "weights": found["d_weights"].sum(axis=0),
    }
    return d_learned, None, jax.grad(through_costs)(costs)


_route = from_passes(_forward, _backward, 0)
