"""Divides a graph of nearest neighbours into classes, which may be of very unequal sizes.

If d is the divergence of the classes' shares of the links' ends from even ones, the merit is

    -0.3 (d + sqrt(d)) - 1/4 log(links cut / links that chance would cut + 0.003)

So classes are of one size unless unequal ones cut several times fewer links. The root holds nearly
even classes to that, and asks little more of those that are plainly uneven. Small groups are grown
on the graph, and joined in two ways: by modularity, which favours even classes, and by average
linkage, which does not. Time and memory are linear in the nodes.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Float, Int

Members = Int[Array, " N"]
Shares = Float[Array, "G G"]  # Of all links, those that run between each two groups.

_EVENNESS, _CLEANNESS, _HARDLY_ANY = 0.3, 0.25, 0.003
_GROWING, _SETTLING, _COOLING = 6, 4, 150  # Rounds.
_SHARPENING = 1.3  # At 1, settling would blur all groups into one.
_NODES_PER_GROUP, _MOST_STARTS, _CONTESTS = 15, 16, 4
_MOST_ANNEALED = 300  # Classes. The time of annealing grows with their cube.
_TINY = 1e-12


class Division(NamedTuple):
    members: Members
    merit: Float[Array, ""]


class Links(NamedTuple):
    """Each node's nearest others. Every link counts both ways."""

    near: Any  # [N, k]
    weights: Any  # [k]

    def divide(self, key: Array, classes: int, most_groups: int = 200) -> Division:
        """The best of a few contests. Each class has members, if there are enough nodes."""
        groups = _group_count(self, classes, most_groups)
        starts = min(_MOST_STARTS, 1 + 10 * _MOST_STARTS // classes) * (classes <= _MOST_ANNEALED)

        def contest(key: Array) -> Division:
            small = _grown(self, key, groups)
            shares = _between(self, small, groups)
            even = jax.vmap(lambda x: _annealed(shares, x, classes))(jax.random.split(key, starts))
            ways = jnp.concatenate([even, _merged(shares, classes)[0][None]])
            merits = jax.vmap(lambda x: _merit(_joined(shares, x, classes)))(ways)
            found = settle(self, ways[merits.argmax()][small], classes, _SETTLING)
            return Division(found, _merit(_between(self, found, classes)))

        results = jax.lax.map(contest, jax.random.split(key, min(max(starts, 1), _CONTESTS)))
        return Division(*(x[results.merit.argmax()] for x in results))

    def cuts(self, key: Array, most: int) -> Float[Array, " most"]:
        """For each number of classes from 1: the mean share of a class's links that leave it."""
        groups = _group_count(self, most, 200)
        shares = _between(self, _grown(self, key, groups), groups)
        return _merged(shares, 1)[1][1 : most + 1]


def settle(links: Links, members: Members, count: int, rounds: int) -> Members:
    """Nodes follow their neighbours, which moves borders to where links are few."""

    def follow(_: int, beliefs: Array) -> Array:
        sharp = _spread(links, beliefs) ** _SHARPENING
        beliefs = sharp / (sharp.sum(axis=1, keepdims=True) + _TINY)
        return jnp.where(beliefs > 1e-6, beliefs, 0)  # Denormal numbers are slow.

    found = jax.lax.fori_loop(0, rounds, follow, jax.nn.one_hot(members, count)).argmax(axis=1)
    has_vanished = jnp.bincount(found, length=count) == 0
    keeps = (has_vanished & (jnp.bincount(members, length=count) > 0)).any()
    return jnp.where(keeps, members, found)


def _group_count(links: Links, classes: int, most: int) -> int:
    nodes = len(links.near)
    return min(nodes, max(min(most, nodes // _NODES_PER_GROUP), 3 * classes))


def _spread(links: Links, values: Float[Array, "N G"]) -> Float[Array, "N G"]:
    def add(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
        near, weight = column
        return (total + weight * values[near]).at[near].add(weight * values), None

    return jax.lax.scan(add, jnp.zeros_like(values), (links.near.T, links.weights))[0]


def _grown(links: Links, key: Array, count: int) -> Members:
    """Each node joins the seed from which a random walk is likeliest to reach it."""
    nodes = len(links.near)
    seeds = jax.random.permutation(key, nodes)[:count]
    degrees = _spread(links, jnp.ones((nodes, 1)))

    def walk(_: int, reached: Array) -> Array:
        return _spread(links, reached) / degrees

    reached = jax.lax.fori_loop(0, _GROWING, walk, jax.nn.one_hot(seeds, nodes, axis=0))
    votes = _spread(links, jax.nn.one_hot(reached.argmax(axis=1), count))
    return votes.argmax(axis=1).at[seeds].set(jnp.arange(count))


def _between(links: Links, members: Members, count: int) -> Shares:
    weights = jnp.broadcast_to(links.weights[None], links.near.shape)
    counts = jnp.zeros((count, count)).at[members[:, None], members[links.near]].add(weights)
    return (counts + counts.T) / (2 * counts.sum())


def _joined(shares: Shares, classes: Int[Array, " G"], count: int) -> Shares:
    return jnp.zeros((count, count)).at[classes[:, None], classes[None]].add(shares)


def _merit(shares: Shares) -> Float[Array, ""]:
    sizes = shares.sum(axis=0)
    cut = jnp.maximum(1 - shares.trace(), 0) / (1 - jnp.square(sizes).sum() + 1e-6)
    uneven = jnp.maximum(jnp.log(len(sizes)) - entr(sizes).sum(), 0)
    cost = _EVENNESS * (uneven + jnp.sqrt(uneven)) + _CLEANNESS * jnp.log(cut + _HARDLY_ANY)
    return -cost - (sizes == 0).sum()


def _annealed(shares: Shares, key: Array, count: int) -> Int[Array, " G"]:
    """Classes of high modularity (Newman and Girvan, 2004), by mean-field annealing."""
    sizes = shares.sum(axis=0)
    pulls = (shares - jnp.outer(sizes, sizes)) * (1 - jnp.eye(len(sizes))) / sizes[:, None]

    def cool(beliefs: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        coldness, moves = step  # If all groups moved at once, they would swing to and fro.
        wanted = jax.nn.softmax((coldness * (pulls @ beliefs)).clip(-30, 30))
        return jnp.where(moves[:, None], wanted, beliefs), None

    moves = jax.random.bernoulli(key, 0.3, (_COOLING, len(sizes)))
    first = jax.nn.one_hot(jax.random.randint(key, sizes.shape, 0, count), count)
    coldness = count * jnp.geomspace(1.0, 30.0, _COOLING)
    return jax.lax.scan(cool, first, (coldness, moves))[0].argmax(axis=1)


def _merged(shares: Shares, count: int) -> tuple[Int[Array, " G"], Float[Array, " G+1"]]:
    """Classes by average linkage; and the normalised cut at each number of classes on the way."""
    numbers = jnp.arange(len(shares))

    def closeness(shares: Shares, sizes: Array, row: Array) -> Array:
        """Of groups that nothing links, the smallest are the closest."""
        is_pair = (numbers != row) & (sizes[row] * sizes > 0)
        return jnp.where(is_pair, (shares[row] + _TINY) / (sizes[row] * sizes), -1)

    def merge(left: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        shares, sizes, bounds, classes, cuts = state

        def renew(state: tuple[Array, Array]) -> tuple[Array, Array]:
            """No merger brings groups closer, so only the highest bound has to be checked."""
            row = state[0].argmax()
            bounds = state[0].at[row].set(closeness(shares, sizes, row).max())
            return bounds, bounds.argmax() != row

        bounds = jax.lax.while_loop(lambda x: x[1], renew, (bounds, jnp.array(True)))[0]
        kept = bounds.argmax()
        gone = closeness(shares, sizes, kept).argmax()
        both = shares[kept] + shares[gone]
        both = both.at[kept].add(both[gone])
        shares = shares.at[kept].set(both).at[:, kept].set(both)
        sizes = sizes.at[kept].add(sizes[gone]).at[gone].set(0)
        inside = jnp.where(sizes > 0, shares.diagonal() / sizes, 0).sum()
        cuts = cuts.at[-left].set(1 + inside / left)
        classes = jnp.where(classes == gone, kept, classes)
        return shares, sizes, bounds.at[gone].set(-2), classes, cuts

    unknown = jnp.full(len(shares), jnp.inf)
    state = shares, shares.sum(axis=0), unknown, numbers, jnp.zeros(len(shares) + 1)
    *_, classes, cuts = jax.lax.fori_loop(1 - len(shares), 1 - count, merge, state)
    return jnp.unique(classes, return_inverse=True, size=count)[1], cuts
