"""Objects that compete for whole figures: first rigid ones, and then ones that deform.

Each function is pure, and linear in the number of figures. If those are split over a mapped axis,
name it. A figure whose `member` is -1 only fills its device's share, and counts for nothing.
"""

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from scae_jax.extensions._wholes.algebra import dot

CHUNK = 256  # The figures that are worked on at once. It must divide their number.
_ROUNDS = 10
_PRIOR_FIGURES = 10  # Each object's variation is drawn to the usual one, as if by so many members.
_SMALLEST_VARIANCE = 1e-5


class Wholes(flax.struct.PyTreeNode):
    """K objects. Each is a Gaussian over descriptions, which is wide along R deformations."""

    mean: Float[Array, "K D"]
    axes: Float[Array, "K D R"]
    variances: Float[Array, "K R"]  # Along those axes.
    noise: Float[Array, " K"]  # The variance in every other direction.
    log_share: Float[Array, " K"]
    layout: Float[Array, "K M 2 3"]  # The poses of its parts, in its own frame.
    bends: Float[Array, "K R M 2 3"]  # How each deformation moves them.

    def explain(self, described: Float[Array, "B D"]) -> tuple[Float[Array, "B K"], Array]:
        """Each object's log joint with each figure, and its [B, K, M, 2, 3] deformed layout."""
        offsets = described[:, None] - self.mean[None]
        amounts = dot("bkd,kdr->bkr", offsets, self.axes)
        rest = jnp.square(offsets).sum(axis=2) - jnp.square(amounts).sum(axis=2)
        distance = rest / self.noise[None] + (jnp.square(amounts) / self.variances[None]).sum(
            axis=2
        )
        _, size, rank = self.axes.shape
        volume = jnp.log(self.variances).sum(axis=1) + (size - rank) * jnp.log(self.noise)
        layouts = self.layout[None] + dot("bkr,krmij->bkmij", amounts, self.bends)
        return (self.log_share - volume / 2)[None] - distance / 2, layouts


def compete(
    described: Float[Array, "N D"],
    member: Int[Array, " N"],
    first: Float[Array, "K D"],
    axis_name: str | None = None,
) -> Int[Array, " N"]:
    """Each figure's rigid object, by hard EM from these `first` ones. A dead one is replaced."""
    chunks = described.reshape(-1, CHUNK, described.shape[1])

    def winners(means: Array) -> Array:
        def of(rows: Array) -> Array:
            return (dot("bd,kd->bk", rows, means) - jnp.square(means).sum(1)[None] / 2).argmax(1)

        return jnp.where(member < 0, -1, jax.lax.map(of, chunks).ravel())

    def improve(_: int, means: Array) -> Array:
        rows = jnp.hstack([described, jnp.ones((len(described), 1))])
        sums = _total(jax.ops.segment_sum(rows, winners(means), len(means)), axis_name)
        counts, fitted = sums[:, -1:], sums[:, :-1] / jnp.maximum(sums[:, -1:], 1)
        beside_largest = 0.99 * fitted[counts.argmax()][None] + 0.01 * means
        return jnp.where(counts > 0, fitted, beside_largest)

    return winners(jax.lax.fori_loop(0, _ROUNDS, improve, first))


def fit_wholes(
    described: Float[Array, "N D"],
    member: Int[Array, " N"],
    layouts: Float[Array, "N M 2 3"],
    count: int,
    deformations: int,
    axis_name: str | None = None,
) -> Wholes:
    """Probabilistic PCA of each object's members (Tipping and Bishop, 1999)."""
    size = described.shape[1]
    rows = jnp.hstack([described, layouts.reshape(len(layouts), -1)])
    counts = _total(jax.ops.segment_sum(jnp.ones(len(rows)), member, count), axis_name)
    means = _total(jax.ops.segment_sum(rows, member, count), axis_name)
    means /= jnp.maximum(counts, 1)[:, None]

    def products(chunk: tuple[Array, Array]) -> Array:
        offsets = chunk[0] - means[chunk[1]]
        return jax.ops.segment_sum(offsets[:, :size, None] * offsets[:, None], chunk[1], count)

    chunks = rows.reshape(-1, CHUNK, rows.shape[1]), member.reshape(-1, CHUNK)
    start = 0 * products((chunks[0][0], chunks[1][0]))  # It varies over devices as the rows do.
    scatter = jax.lax.scan(lambda total, chunk: (total + products(chunk), None), start, chunks)[0]
    scatter = _total(scatter, axis_name)
    scatter += _PRIOR_FIGURES * scatter.sum(axis=0, keepdims=True) / counts.sum()
    covariance = scatter / (counts + _PRIOR_FIGURES)[:, None, None]

    # One by one: on CPU devices a batch waits for threads, which the other devices may all hold.
    variances, axes = jax.lax.map(jnp.linalg.eigh, covariance[..., :size])
    variances = jnp.maximum(variances, 0) + _SMALLEST_VARIANCE
    split = size - min(deformations, size // 2)
    bends = dot("kdr,kdp->krp", axes[..., split:], covariance[..., size:])
    return Wholes(
        mean=means[:, :size],
        axes=axes[..., split:],
        variances=variances[:, split:],
        noise=variances[:, :split].mean(axis=1),
        log_share=jnp.where(counts > 0, jnp.log(jnp.maximum(counts, 1) / counts.sum()), -1e9),
        layout=means[:, size:].reshape(count, *layouts.shape[1:]),
        bends=(bends / variances[:, split:, None]).reshape(count, size - split, *layouts.shape[1:]),
    )


def _total(x: Array, axis_name: str | None) -> Array:
    return x if axis_name is None else jax.lax.psum(x, axis_name)
