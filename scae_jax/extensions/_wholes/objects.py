"""Objects that deform, and that may lie in any of several views.

Each function is pure, and linear in the number of figures. If those are split over a mapped axis,
name it. A figure whose `member` is -1 only fills its device's share, and counts for nothing.
"""

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from scae_jax.extensions._wholes.algebra import dot

CHUNK = 256  # The figures that are worked on at once. It must divide their number.
_ROUNDS, _STARTS = 8, 4
# Each object's variation is drawn to the usual one, as if by so many members and such a share more.
_PRIOR_FIGURES, _PRIOR_SHARE = 10, 0.2
_SMALLEST_VARIANCE = 1e-5


class Wholes(flax.struct.PyTreeNode):
    """K objects. Each is a Gaussian over descriptions, which is wide along R deformations."""

    mean: Float[Array, "K D"]
    axes: Float[Array, "K D R"]
    variances: Float[Array, "K R"]  # Along those axes.
    noise: Float[Array, " K"]  # The variance in every other direction.
    log_share: Float[Array, " K"]
    layout: Float[Array, "K M 2 3"]  # The poses of its parts in its own frame, and last that frame.
    bends: Float[Array, "K R M 2 3"]  # How each deformation moves them.
    looks: Float[Array, "K M F"]  # The mean presence and special features of its parts.
    views: Float[Array, "V 2 3"]  # The turns and reflections in which objects are sought.
    log_views: Float[Array, "K V"]  # How often each object is found in each.
    log_nothing: Float[Array, ""]  # The log joint below which there is likelier no object at all.

    def explain(self, described: Float[Array, "B V D"]) -> Float[Array, "B V K"]:
        """The log joint of each view's description with each object."""
        count, size, rank = self.axes.shape
        rows = described.reshape(-1, size)
        squares = jnp.square(rows).sum(axis=1)[:, None] + jnp.square(self.mean).sum(axis=1)[None]
        squares -= 2 * dot("bd,kd->bk", rows, self.mean)
        relief = 1 / self.noise[:, None] - 1 / self.variances
        distance = squares / self.noise[None] - (jnp.square(self._bent(rows)) * relief[None]).sum(2)
        volume = jnp.log(self.variances).sum(axis=1) + (size - rank) * jnp.log(self.noise)
        joint = (self.log_share - volume / 2)[None] - distance / 2
        return joint.reshape(-1, len(self.views), count) + self.log_views.T[None]

    def layouts(self, described: Float[Array, "B D"]) -> Float[Array, "B K M 2 3"]:
        """Where each object expects the parts, once it is deformed to fit a description."""
        return self.layout[None] + dot("bkr,krmij->bkmij", self._bent(described), self.bends)

    def _bent(self, rows: Float[Array, "B D"]) -> Float[Array, "B K R"]:
        return dot("bd,kdr->bkr", rows, self.axes) - dot("kd,kdr->kr", self.mean, self.axes)[None]


def align(
    described: Float[Array, "N V D"],
    member: Int[Array, " N"],
    heights: Float[Array, "N V"],
    count: int,
) -> Int[Array, " N"]:
    """The view in which each figure is most like its class, by hard EM from a few of its members.

    Nothing says which way up a class belongs, so those start in their tallest views.
    """
    rows = jnp.arange(len(member))

    def distances(means: Array) -> Array:
        return jnp.square(described - means[member, None]).sum(axis=2)

    def improve(_: int, means: Array) -> Array:
        best = described[rows, distances(means).argmin(axis=1)]
        sizes = jnp.bincount(member, length=count).clip(1)
        return jax.ops.segment_sum(best, member, count) / sizes[:, None]

    def attempt(start: Array) -> tuple[Array, Array]:
        turns = jnp.roll(rows, start * len(rows) // _STARTS)
        first = jnp.argsort(turns)[jax.ops.segment_min(turns, member, count)]
        means = described[first, heights[first].argmax(axis=1)]
        found = distances(jax.lax.fori_loop(0, _ROUNDS, improve, means))
        return found.argmin(axis=1), jax.ops.segment_sum(found.min(axis=1), member, count)

    views, misfits = jax.lax.map(attempt, jnp.arange(_STARTS))
    return views[misfits.argmin(axis=0)[member], rows]


def fit_wholes(
    described: Float[Array, "N D"],
    member: Int[Array, " N"],
    view: Int[Array, " N"],
    layouts: Float[Array, "N M 2 3"],
    looks: Float[Array, "N M F"],
    views: Float[Array, "V 2 3"],
    count: int,
    deformations: int,
    axis_name: str | None = None,
) -> Wholes:
    """Probabilistic PCA of each object's members, in these views (Tipping and Bishop, 1999)."""
    size = described.shape[1]
    rows = jnp.hstack([described, layouts.reshape(len(layouts), -1)])

    def summed(x: Array) -> Array:
        return _total(jax.ops.segment_sum(x, member, count), axis_name)

    counts = summed(jnp.ones(len(rows)))
    means = summed(rows) / jnp.maximum(counts, 1)[:, None]

    def products(chunk: tuple[Array, Array]) -> Array:
        offsets = chunk[0] - means[chunk[1]]
        return jax.ops.segment_sum(offsets[:, :size, None] * offsets[:, None], chunk[1], count)

    chunks = rows.reshape(-1, CHUNK, rows.shape[1]), member.reshape(-1, CHUNK)
    start = 0 * products((chunks[0][0], chunks[1][0]))  # It varies over devices as the rows do.
    scatter = jax.lax.scan(lambda total, chunk: (total + products(chunk), None), start, chunks)[0]
    scatter = _total(scatter, axis_name)
    prior = (_PRIOR_FIGURES + _PRIOR_SHARE * counts)[:, None, None]
    scatter += prior * scatter.sum(axis=0, keepdims=True) / counts.sum()
    covariance = scatter / (counts[:, None, None] + prior)

    # One by one: on CPU devices a batch waits for threads, which the other devices may all hold.
    variances, axes = jax.lax.map(jnp.linalg.eigh, covariance[..., :size])
    variances = jnp.maximum(variances, 0) + _SMALLEST_VARIANCE
    split = size - min(deformations, size // 2)
    bends = dot("kdr,kdp->krp", axes[..., split:], covariance[..., size:])
    seen = 1 + summed(jax.nn.one_hot(view, len(views)))
    return Wholes(
        mean=means[:, :size],
        axes=axes[..., split:],
        variances=variances[:, split:],
        noise=variances[:, :split].mean(axis=1),
        log_share=jnp.where(counts > 0, jnp.log(jnp.maximum(counts, 1) / counts.sum()), -1e9),
        layout=means[:, size:].reshape(count, *layouts.shape[1:]),
        bends=(bends / variances[:, split:, None]).reshape(count, size - split, *layouts.shape[1:]),
        looks=summed(looks) / jnp.maximum(counts, 1)[:, None, None],
        views=views,
        log_views=jnp.log(seen / seen.sum(axis=1, keepdims=True)),
        log_nothing=jnp.array(-1e9),
    )


def _total(x: Array, axis_name: str | None) -> Array:
    return x if axis_name is None else jax.lax.psum(x, axis_name)
