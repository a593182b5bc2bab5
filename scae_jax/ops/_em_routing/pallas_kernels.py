"""The passes of EM routing on accelerators. Neither votes nor assignments leave the chip.

A program takes a tile of Q and a chunk of the window, and loops over the chunk's children. Each
pass computes a child's votes [rows, columns, J, tile] anew, and its assignments from the *fit*
of the iteration before: score = prior - sum of sharpness (vote - mean)^2, and R = exp(score -
the child's log normaliser). The names of iteration t's refs end in `_t`.

Going backwards, with d = vote - mean and *slopes* from the iteration's M step,

    d r = constant + sum of d (linear + quadratic d)
    d score = r (d r - d child activation)
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array

from scae_jax.ops._pallas import Refs, Target

_SMALLEST = 1e-37


def _over_pose(x: Array) -> Array:
    return x.sum(axis=0).sum(axis=0)


@dataclasses.dataclass
class _Child:
    refs: Refs
    target: Target
    n: Array

    def __post_init__(self) -> None:
        refs, size = self.refs, self.refs.weights.shape[0]
        self.rows = [pl.ds(k * (16 // size), 16 // size) for k in range(size)]
        self.pose = [refs.pose[self.n, rows, :][:, None, None] for rows in self.rows]
        self.weights = [self.target.read_lane(refs.weights, k, self.n) for k in range(size)]
        self.votes = self.pose[0] * self.weights[0][None]
        for pose, weight in zip(self.pose[1:], self.weights[1:], strict=True):
            self.votes += pose * weight[None]
        if hasattr(refs, "offsets"):
            self.votes += self.target.read_lane(refs.offsets, 0, self.n)

    def own(self, name: str) -> Array:
        """This child's row [1, tile] of an array that has one for each."""
        return jnp.asarray(getattr(self.refs, name)[pl.ds(self.n, 1), :])

    def read(self, name: str, t: int) -> Array:
        return jnp.asarray(getattr(self.refs, f"{name}_{t}")[...])

    def deviation(self, t: int) -> Array:
        return self.votes - self.read("mean", t)

    def score(self, t: int) -> Array:
        squares = self.read("sharpness", t) * jnp.square(self.deviation(t))
        return self.read("prior", t) - _over_pose(squares)

    def assignment(self, t: int) -> Array:
        score = self.score(t - 1) if t else jnp.zeros(self.votes.shape[2:], jnp.float32)
        # A huge score may round differently from the one that went into the normaliser.
        return jnp.exp(jnp.minimum(score - self.own(f"normaliser_{t}"), 0.0))

    def r(self, t: int) -> Array:
        return self.assignment(t) * self.own("activation")

    def d_r(self, t: int) -> Array:
        d = self.deviation(t)
        changes = d * (self.read("linear", t) + self.read("quadratic", t) * d)
        return self.read("constant", t) + _over_pose(changes)

    def d_score(self, t: int, r: Array) -> Array:
        """Of the E step before iteration t."""
        return r * (self.d_r(t) - self.own(f"d_child_{t}"))


def _each_child(refs: Refs, target: Target, visit: Callable[..., Any], *sums: Any) -> None:
    """Calls `visit(child, *totals)`, which returns new totals. They end in the refs `sums`."""

    def step(n: Array, totals: Any) -> Any:
        return visit(_Child(refs, target, n), *totals) or ()

    zeros = tuple(jnp.zeros(ref.shape, jnp.float32) for ref in sums)
    for ref, total in zip(sums, jax.lax.fori_loop(0, refs.pose.shape[0], step, zeros), strict=True):
        ref[...] = total


def routing_moments(refs: Refs, target: Target, t: int) -> None:
    """The M step's weighted sums, in one pass by Welford's update."""

    def visit(child: _Child, total: Array, mean: Array, squares: Array) -> tuple[Array, ...]:
        r, d = child.r(t), child.votes - mean
        share = r / jnp.maximum(total + r, _SMALLEST)
        step = share[None, None] * d
        return total + r, mean + step, squares + total[None, None] * step * d

    _each_child(refs, target, visit, refs.total, refs.mean, refs.squares)


def routing_normaliser(refs: Refs, target: Target, t: int) -> None:
    """The log sum of each child's scores within one window."""

    def visit(child: _Child) -> None:
        score = child.score(t)
        largest = score.max(axis=0, keepdims=True)
        total = jnp.exp(score - largest).sum(axis=0, keepdims=True)
        refs.normaliser[pl.ds(child.n, 1), :] = largest + jnp.log(total)

    _each_child(refs, target, visit)


def routing_child_gradient(refs: Refs, target: Target, t: int) -> None:
    def visit(child: _Child) -> None:
        d_child = (child.assignment(t) * child.d_r(t)).sum(axis=0, keepdims=True)
        refs.d_child[pl.ds(child.n, 1), :] = d_child

    _each_child(refs, target, visit)


def routing_fit_gradient(refs: Refs, target: Target, t: int) -> None:
    """The sums of d score, times the 0th to 2nd power of the deviations of iteration t - 1."""

    def visit(child: _Child, plain: Array, first: Array, second: Array) -> tuple[Array, ...]:
        d_score, d = child.d_score(t, child.r(t)), child.deviation(t - 1)
        weighted = d_score[None, None] * d
        return plain + d_score, first + weighted, second + weighted * d

    _each_child(refs, target, visit, refs.plain, refs.first, refs.second)


def routing_vote_gradient(refs: Refs, target: Target, t: int) -> None:
    """Sums a vote's gradient over the iterations up to t, and passes it to pose and weights."""

    def visit(child: _Child) -> None:
        d_votes = jnp.zeros_like(child.votes)
        for i in range(t + 1):
            r, d = child.r(i), child.deviation(i)
            d_votes += r[None, None] * (
                child.read("linear", i) + 2 * child.read("quadratic", i) * d
            )
            if i:
                pull = child.read("sharpness", i - 1) * child.deviation(i - 1)
                d_votes -= 2 * child.d_score(i, r)[None, None] * pull
        for k, rows in enumerate(child.rows):
            refs.d_pose[child.n, rows, :] = (d_votes * child.weights[k][None]).sum(1).sum(1)
            d_weights = (d_votes * child.pose[k]).sum(axis=0).sum(axis=-1, keepdims=True)
            target.write_lane(refs.d_weights, k, child.n, d_weights)

    _each_child(refs, target, visit)
