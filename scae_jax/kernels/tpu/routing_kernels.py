"""The passes of EM routing on TPUs. Neither votes nor assignments leave the chip.

A program takes a tile of Q, and loops over the window's children. Each loop computes a child's
votes [rows, columns, J, tile] anew, and its assignments from the *fit* of the iteration before:
score = prior - sum of sharpness (vote - mean)^2, and R = exp(score - the child's normaliser).
Only that normaliser, and its gradient, need other windows, so they are where a pass ends.

Going backwards, with d = vote - mean and the *slopes* of an M step,

    d r = constant + sum of d (linear + quadratic d)
    d score = r (d r - d child activation)

Iteration t's arrays have names that end in `_t`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array

from scae_jax.kernels.routing_problem import EPSILON
from scae_jax.kernels.tpu.pallas import Refs, read_lane, write_lane

_SMALLEST = 1e-30


def _over_pose(x: Array) -> Array:
    return x.sum(axis=0).sum(axis=0)


def _per_entry(x: Array) -> Array:
    return x[None, None]


@dataclasses.dataclass
class _Tile:
    refs: Refs
    # Kept as values, so that a pass does not read back what it has just written.
    written: dict[str, Array] = dataclasses.field(default_factory=dict)

    def read(self, name: str, t: int) -> Array:
        name = f"{name}_{t}"
        return self.written[name] if name in self.written else getattr(self.refs, name)[...]

    def write(self, t: int, **values: Array) -> None:
        for name, value in values.items():
            getattr(self.refs, f"{name}_{t}")[...] = self.written[f"{name}_{t}"] = value

    def each_child(self, visit: Callable[..., Any], *shapes: tuple[int, ...]) -> Any:
        """Calls `visit(child, *totals)`, which returns new totals of these shapes."""

        def step(n: Array, totals: Any) -> Any:
            return visit(_Child(self, n), *totals) or ()

        zeros = tuple(jnp.zeros(shape, jnp.float32) for shape in shapes)
        return jax.lax.fori_loop(0, self.refs.pose.shape[0], step, zeros)


@dataclasses.dataclass
class _Child:
    tile: _Tile
    n: Array

    def __post_init__(self) -> None:
        refs = self.tile.refs
        _, size, *_, lanes = refs.weights.shape
        self.group, self.lane = (f(self.n, jnp.int32(lanes)) for f in (jax.lax.div, jax.lax.rem))
        self.rows = [pl.ds(k * (16 // size), 16 // size) for k in range(size)]
        self.pose = [refs.pose[self.n, rows, :][:, None, None] for rows in self.rows]
        self.weights = [
            read_lane(refs.weights, (self.group, k), self.lane)[None] for k in range(size)
        ]
        self.votes = self.pose[0] * self.weights[0]
        for pose, weight in zip(self.pose[1:], self.weights[1:], strict=True):
            self.votes += pose * weight

    def own(self, name: str) -> Array:
        """This child's row [1, tile] of an array that has one for each."""
        return jnp.asarray(getattr(self.tile.refs, name)[pl.ds(self.n, 1), :])

    def set_own(self, name: str, value: Array) -> None:
        getattr(self.tile.refs, name)[pl.ds(self.n, 1), :] = value

    def deviation(self, t: int) -> Array:
        return self.votes - self.tile.read("mean", t)

    def score(self, t: int) -> Array:
        squares = self.tile.read("sharpness", t) * jnp.square(self.deviation(t))
        return self.tile.read("prior", t) - _over_pose(squares)

    def assignment(self, t: int) -> Array:
        score = self.score(t - 1) if t else jnp.zeros(self.votes.shape[2:], jnp.float32)
        # A huge score may round differently from the one that went into the normaliser.
        return jnp.exp(jnp.minimum(score - self.own(f"normaliser_{t}"), 0.0))

    def r(self, t: int) -> Array:
        return self.assignment(t) * self.own("activation")

    def d_r(self, t: int) -> Array:
        d, read = self.deviation(t), self.tile.read
        return read("constant", t) + _over_pose(d * (read("linear", t) + read("quadratic", t) * d))

    def d_score(self, t: int, r: Array) -> Array:
        """Of the E step before iteration t."""
        return r * (self.d_r(t) - self.own(f"d_child_{t}"))


def _log_sigmoid(x: Array) -> Array:
    return jnp.minimum(x, 0.0) - jnp.log1p(jnp.exp(-jnp.abs(x)))


def routing_forward(refs: Refs, t: int, last: bool) -> None:
    """An M step and, unless it is the last, the log sum of each child's scores in this window."""

    def add_vote(child: _Child, total: Array, mean: Array, squares: Array) -> tuple[Array, ...]:
        r, d = child.r(t), child.votes - mean  # Welford's update needs only one pass.
        step = _per_entry(r / jnp.maximum(total + r, _SMALLEST)) * d
        return total + r, mean + step, squares + _per_entry(total) * step * d

    def normalise(child: _Child) -> None:
        score = child.score(t)
        largest = score.max(axis=0, keepdims=True)
        total = jnp.exp(score - largest).sum(axis=0, keepdims=True)
        child.set_own(f"normaliser_{t + 1}", largest + jnp.log(total))

    tile, shape = _Tile(refs), getattr(refs, f"mean_{t}").shape
    total, mean, squares = tile.each_child(add_vote, shape[2:], shape, shape)
    scale, kept = 1 / (total + EPSILON), _per_entry(total / (total + EPSILON))
    spread = squares * _per_entry(scale) + kept * jnp.square(mean * _per_entry(EPSILON * scale))
    bias, gain, unit_cost, floor = (refs.costs[row] for row in range(4))
    variance = jnp.maximum(spread + _per_entry(floor), _SMALLEST)
    log_spread = _over_pose(jnp.log(variance)) / 2
    logit = bias - gain * total * (unit_cost + log_spread)
    tile.write(
        t, mean=mean * kept, sharpness=0.5 / variance, prior=_log_sigmoid(logit) - log_spread
    )
    tile.write(t, total=total, log_spread=log_spread, logit=logit)
    if not last:
        tile.each_child(normalise)


def routing_backward(refs: Refs, t: int, last: bool) -> None:
    """The slopes of an M step, and this window's share of each child activation's gradient."""

    def add_score(child: _Child, plain: Array, first: Array, second: Array) -> tuple[Array, ...]:
        d_score, d = child.d_score(t + 1, child.r(t + 1)), child.deviation(t)
        weighted = _per_entry(d_score) * d
        return plain + d_score, first + weighted, second + weighted * d

    def to_child(child: _Child) -> None:
        child.set_own(
            f"d_child_{t}", (child.assignment(t) * child.d_r(t)).sum(axis=0, keepdims=True)
        )

    tile = _Tile(refs)
    mean, sharpness, total = (tile.read(name, t) for name in ("mean", "sharpness", "total"))
    if last:
        d_mean, d_logit, d_prior, second = refs.d_mean[...], refs.d_logit[...], 0.0, 0.0
    else:
        d_prior, first, second = tile.each_child(add_score, total.shape, mean.shape, mean.shape)
        d_mean, d_logit = (
            2 * sharpness * first,
            d_prior * jnp.exp(_log_sigmoid(-tile.read("logit", t))),
        )
    _, gain, unit_cost, floor = (refs.costs[row] for row in range(4))
    d_variance = sharpness * (2 * sharpness * second - _per_entry(d_logit * gain * total + d_prior))
    scale = _per_entry(1 / (total + EPSILON))
    quadratic, spread = d_variance * scale, jnp.maximum(0.5 / sharpness - _per_entry(floor), 0.0)
    d_total = -d_logit * gain * (unit_cost + tile.read("log_spread", t))
    tile.write(
        t,
        # EPSILON keeps the weighted deviations from summing to exactly 0.
        linear=(d_mean - 2 * EPSILON * quadratic * mean) * scale,
        quadratic=quadratic,
        constant=d_total - _over_pose(quadratic * spread),
        d_logit=d_logit,
        d_floor=_over_pose(d_variance),
    )
    tile.each_child(to_child)


def routing_votes_backward(refs: Refs, iterations: int) -> None:
    """Sums each vote's gradient over the iterations, and passes it to the pose and the weights."""

    def visit(child: _Child) -> None:
        d_votes, read = jnp.zeros_like(child.votes), child.tile.read
        for t in range(iterations):
            r, d = child.r(t), child.deviation(t)
            d_votes += _per_entry(r) * (read("linear", t) + 2 * read("quadratic", t) * d)
            if t:
                pull = 2 * read("sharpness", t - 1) * child.deviation(t - 1)
                d_votes -= _per_entry(child.d_score(t, r)) * pull
        for k, rows in enumerate(child.rows):
            refs.d_pose[child.n, rows, :] = (d_votes * child.weights[k]).sum(axis=1).sum(axis=1)
            d_weights = (d_votes * child.pose[k]).sum(axis=0).sum(axis=-1, keepdims=True)
            write_lane(refs.d_weights, (child.group, k), child.lane, d_weights)

    _Tile(refs).each_child(visit)
