"""EM routing and the sums over votes on NVIDIA GPUs: lays the arrays out, and calls the kernels.

No kernel writes votes, which have 16 numbers. For EM's gradient, each iteration after the first
writes two for each vote: its assignment on the way forward, and its d r on the way back.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.kernels.cuda.runtime import call
from scae_jax.kernels.cuda.runtime.call import Shapes, cuda_call, divide_up
from scae_jax.kernels.cuda.runtime.program import THREADS, WARP, Kernel
from scae_jax.kernels.passes import Arrays
from scae_jax.kernels.routing_problem import Costs, Voters
from scae_jax.kernels.vote_sums import sum_by

_FIT, _SLOPES, _SUMS = (
    Kernel.read(__package__, name, "votes.cuh", "windows.cuh")
    for name in ("routing_fit", "routing_slopes", "routing_sums")
)
_VOTES = Kernel.read(__package__, "routing_vote_gradients", "votes.cuh")
_NORMALISE, _COLLECT = (
    Kernel.read(__package__, name) for name in ("routing_normalise", "routing_collect")
)
_SECTOR = 8  # Memory moves at least so many floats at a time.
_MOST_SHARED_BYTES = 48 << 10

History = list[Arrays]  # What each iteration's kernels wrote.


@dataclasses.dataclass(frozen=True)
class _Plan:
    """How threads divide the votes. The kernels have each field as a macro."""

    examples: int
    positions: int
    sites: int  # A *site* is one parent position of one example.
    window: int  # The children of a site.
    line: int  # So many of them are consecutive.
    gap: int  # The children between two lines.
    side: int  # Of a matrix of weights.
    parents: int
    types: int  # Of parents, in a *tile*. They lie in neighbouring lanes.
    tiles: int
    helpers: int  # The threads that share out one parent's children.
    interpret: bool

    @property
    def per_site_and_child(self) -> tuple[int, int, int]:
        return self.sites, self.tiles, self.window

    @property
    def per_vote(self) -> tuple[int, ...]:
        return *self.per_site_and_child, self.types

    def per_parent_and_entry(self, count: int) -> tuple[int, ...]:
        """So many numbers each, in the order of `Entries` in windows.cuh."""
        return self.sites, self.tiles, count, 4, self.types, 4

    def run(
        self, kernel: Kernel, blocks: int, inputs: Arrays, outputs: Shapes, **options: Any
    ) -> Arrays:
        options |= {name: name in inputs for name in ("offsets", "shifts")}
        return cuda_call(kernel, blocks, inputs, outputs, **dataclasses.asdict(self), **options)

    def over_windows(
        self, kernel: Kernel, inputs: Arrays, outputs: Shapes, **options: int
    ) -> Arrays:
        """A block takes some sites of one tile through their windows."""
        blocks = self.tiles * divide_up(self.sites, THREADS // (self.types * self.helpers))
        return self.run(kernel, blocks, inputs, outputs, **options)

    def over_children(self, kernel: Kernel, shares: Array, seats: Array, threads: int = 1) -> Array:
        """Combines each child's `shares` from all the windows and tiles that hold it.

        A child takes so many `threads`. A small layer keeps one warp of a block busy, so that its
        blocks reach every multiprocessor.
        """
        items = self.examples * len(seats) * threads
        busy = THREADS if items >= call.ENOUGH_BLOCKS * THREADS else WARP
        inputs, width = {"shares": shares, "seats": seats}, shares.shape[-1]
        outputs = {"combined": (self.examples * len(seats), width)}
        sizes = {"BUSY": busy, "CHILDREN": len(seats), "SEATS": seats.shape[1], "WIDTH": width}
        return self.run(kernel, divide_up(items, busy), inputs, outputs, **sizes)["combined"]


def _split(sites: int, parents: int) -> tuple[int, int, int]:
    """The types, tiles and helpers that give a GPU enough threads."""
    types = math.gcd(parents, WARP)
    helpers = max(1, _SECTOR // types)
    while sites * parents * helpers < call.ENOUGH_BLOCKS * THREADS:
        if types * helpers < THREADS:
            helpers *= 2
        elif types > 1:
            types //= 2
        else:
            break
    return types, parents // types, helpers


def solve(
    voters: Voters, costs: Costs, *, interpret: bool
) -> tuple[Float[Array, "B P J 16"], Float[Array, "B P J"]]:
    plan, learned, tables = _lay_out(voters, interpret)
    uniform = np.zeros(len(tables["seats"]), np.float32)
    uniform[voters.children] = voters.uniform_assignments()
    learned |= {"activation": voters.child_activation.ravel(), "costs": costs.table()}
    pose, activation = _route(plan, learned, tables | {"uniform": jnp.tile(uniform, plan.examples)})
    shape = plan.examples, plan.positions, plan.parents
    return pose.reshape(*shape, 16), activation.reshape(shape)


def sums(voters: Voters, given: Arrays, *, interpret: bool) -> Array:
    plan, learned, tables = _lay_out(voters, interpret)
    learned |= {name: x.reshape(plan.sites, *x.shape[2:]) for name, x in given.items()}
    learned |= {} if voters.shifts is None else {"shifts": voters.shifts}
    found = sum_by(functools.partial(_sweep, plan), learned, tables)
    return found.reshape(plan.examples, plan.positions, *found.shape[1:])


def _sweep(plan: _Plan, arrays: Arrays, wanted: list[str]) -> Arrays:
    powers, parents, is_gradient = 1 + ("centre" in arrays), plan.parents, "weights" in wanted
    shapes = {"r": (plan.window, parents), "coefficients": (powers, parents, 16)}
    outputs = {f"d_{x}": (plan.sites, *shapes[x]) for x in shapes if x in wanted}
    if is_gradient:
        outputs |= {"lines": plan.per_parent_and_entry(3), "d_centre": (plan.sites, parents, 16)}
    options = {"OVER_ENTRIES": "r" in wanted, "OVER_CHILDREN": "coefficients" in wanted}
    options |= {"GRADIENT": is_gradient}
    found = plan.over_windows(_SUMS, arrays, outputs, POWERS=powers, **options)
    if is_gradient:
        found |= _vote_gradients(plan, arrays, 1, {"last_lines": found["lines"], "r": arrays["r"]})
    return found


def _lay_out(voters: Voters, interpret: bool) -> tuple[_Plan, Arrays, Arrays]:
    """What casting votes takes: arrays that have gradients, and tables that have none."""
    batch, children = len(voters.child_pose), voters.children
    (parents, side), grid = voters.weights.shape[3:5], voters.child_activation.shape[1:]
    (positions, window), count = children.shape, math.prod(grid)
    sites, line = batch * positions, window // len(voters.weights)
    gap, split = math.prod(grid[1:]) - line, _split(sites, parents)
    plan = _Plan(batch, positions, sites, window, line, gap, side, parents, *split, interpret)
    # Each matrix column by column, in fours: [N, tile, type, four, 4] to [tile, N, four, type, 4].
    weights = voters.weights.swapaxes(-1, -2).reshape(plan.window, plan.tiles, plan.types, -1, 4)
    learned = {
        "pose": voters.child_pose.reshape(-1, 4, 4),
        "weights": weights.transpose(1, 0, 3, 2, 4),
    }
    firsts = count * np.arange(batch, dtype=np.int32)[:, None] + children[:, 0]
    tables = {
        "first_children": jnp.asarray(firsts.ravel()),
        "seats": jnp.asarray(_seats(children, count)),
    }
    if voters.offsets is not None:
        tables["offsets"] = voters.offsets.reshape(-1, 4, 4)
    return plan, learned, tables


def _seats(children: np.ndarray, count: int) -> np.ndarray:
    """[C, most windows]: every flat index at which each child stands in `children`, then -1."""
    places = np.argsort(children, axis=None, kind="stable")
    child = children.ravel()[places]
    rank = np.arange(len(child)) - np.searchsorted(child, child)
    seats = np.full((count, rank.max() + 1), -1, np.int32)
    seats[child, rank] = places
    return seats


def _named(arrays: Arrays, prefix: str, *names: str) -> Arrays:
    return {prefix + name: arrays[name] for name in names}


def _for_votes(arrays: Arrays, *more: str) -> Arrays:
    names = ("pose", "weights", "first_children", "offsets", "shifts", *more)
    return {name: arrays[name] for name in names if name in arrays}


def _for_iteration(arrays: Arrays, t: int) -> Arrays:
    return _for_votes(arrays, "activation", "costs", *["uniform"] * (t == 0))


def _forward(
    plan: _Plan, learned: Arrays, tables: Arrays, saves: bool = True
) -> tuple[tuple[Array, Array], tuple[Arrays, History]]:
    arrays, parents = learned | tables, (plan.sites, plan.parents)
    history: History = []
    earlier: Arrays = {}
    for t in range(iterations := len(arrays["costs"])):
        outputs = {"fit": plan.per_parent_and_entry(2), "summary": (3, *parents)}
        if last := t == iterations - 1:
            outputs |= {"parent_pose": (*parents, 4, 4), "parent_activation": parents}
        else:
            outputs["shares"] = (*plan.per_site_and_child, 2)
        if t and saves:
            outputs["assignments"] = plan.per_vote
        options = {"ITERATION": t, "LAST": last, "SAVES": "assignments" in outputs}
        found = plan.over_windows(_FIT, _for_iteration(arrays, t) | earlier, outputs, **options)
        history.append({x: found[x] for x in ("fit", "summary", "assignments") if x in found})
        if not last:
            found["normaliser"] = plan.over_children(_NORMALISE, found["shares"], arrays["seats"])
            earlier = _named(found, "earlier_", "fit", "summary", "normaliser")
    saved = arrays | _named(found, "", "parent_pose"), history
    return (found["parent_pose"], found["parent_activation"]), saved


def _backward(
    plan: _Plan, saved: tuple[Arrays, History], cotangents: tuple[Array, Array]
) -> tuple[Arrays, None]:
    arrays, history = saved[0], [dict(iteration) for iteration in saved[1]]
    later = {"d_parent_pose": cotangents[0], "d_parent_activation": cotangents[1]}
    for t, own in reversed(list(enumerate(history))):
        last = t == len(history) - 1
        outputs = {
            "lines": plan.per_parent_and_entry(3 if last else 4),
            "d_costs": (plan.sites, 4, plan.parents),
            "shares": (*plan.per_site_and_child, 1),
        }
        outputs |= {"d_r": plan.per_vote} if t else {}
        inputs = _for_iteration(arrays, t) | _named(arrays, "", "parent_pose")
        own |= plan.over_windows(_SLOPES, inputs | own | later, outputs, ITERATION=t, LAST=last)
        own["d_child"] = plan.over_children(_COLLECT, own["shares"], arrays["seats"])
        later = _named(own, "later_", "assignments", "d_r", "d_child") if t else {}

    activation = arrays["activation"][:, None]
    first_r = arrays["uniform"][:, None] * activation
    factors = {
        "lines": [own["lines"] for own in history[:-1]],
        "of_child": [activation, first_r, *(own["d_child"] for own in history[1:])],
        "of_vote": [own[name] for own in history[1:] for name in ("assignments", "d_r")],
    }
    more = {"last_lines": history[-1]["lines"]} | {k: x for k, x in factors.items() if x}
    found = _vote_gradients(plan, arrays, len(history), more)
    return {
        "pose": found["d_pose"],
        "activation": jnp.asarray(sum(own["d_child"][..., 0] for own in history)),
        "weights": found["d_weights"],
        "costs": jnp.stack([own["d_costs"] for own in history]).sum(axis=1),
    }, None


def _held(plan: _Plan, iterations: int) -> int:
    """How many children's weights' gradients fit a thread's registers, and a block's `Stage`."""
    of_vote, of_child = max(1, iterations // 2), divide_up(iterations + 1, 4)
    shared_bytes = 16 * WARP // plan.types * (plan.types * (8 + of_vote) + 4 + of_child)
    most = min(8, 2 * plan.types) if plan.side == 4 else 1
    fitting = (n for n in (8, 4, 2) if n <= most and n * shared_bytes <= _MOST_SHARED_BYTES)
    return math.gcd(plan.window, next(fitting, 1))


def _vote_gradients(plan: _Plan, arrays: Arrays, iterations: int, more: dict[str, Any]) -> Arrays:
    """A block takes some children of every window, and a run of sites to sum their weights over."""
    held = math.gcd(_held(plan, iterations), 4 if "shifts" in arrays else 8)  # They take registers.
    groups = plan.tiles * divide_up(plan.window, held * WARP // plan.types)
    run = divide_up(plan.sites, max(1, 3 * call.ENOUGH_BLOCKS // groups))  # No wave half empty.
    runs = divide_up(plan.sites, run)
    shared = {f"d_{x}": (runs, *arrays[x].shape) for x in ("weights", "shifts") if x in arrays}
    outputs = {"shares": (*plan.per_site_and_child, 16)} | shared
    options = {"ITERATIONS": iterations, "HAS_R": "r" in more, "HELD": held, "RUN": run}
    found = plan.run(_VOTES, groups * runs, _for_votes(arrays) | more, outputs, **options)
    d_pose = plan.over_children(_COLLECT, found["shares"], arrays["seats"], 16)
    return {"d_pose": d_pose.reshape(-1, 4, 4)} | {x: found[x].sum(axis=0) for x in shared}


_route = jax.custom_vjp(lambda plan, x, tables: _forward(plan, x, tables, saves=False)[0], (0,))
_route.defvjp(_forward, _backward)
