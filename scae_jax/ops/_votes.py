"""The votes of matrix capsules, and the two sums through which any routing meets them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax.kernels.cpu import routing as cpu
from scae_jax.kernels.cuda import routing as gpu
from scae_jax.kernels.dispatch import dispatch
from scae_jax.kernels.numerics import unfused
from scae_jax.kernels.passes import Arrays
from scae_jax.kernels.routing_problem import EPSILON, Voters
from scae_jax.kernels.shapes import check_shapes
from scae_jax.kernels.sharding import by_shares
from scae_jax.kernels.xla import routing as xla
from scae_jax.kernels.xla.routing_windows import Windows

OfParents = Float[Array, "B P J D"]


class Routed(NamedTuple):
    """The parents that a routing finds, and the assignments that it found them with."""

    pose: OfParents
    activation: Float[Array, "B P J"]
    assignments: Float[Array, "B P N J"]


class Votes(Voters):
    """At each of P parent positions, N children vote for the D pose entries of J parent types.

    The sums cast the votes V as they go, and never store them. Any axis of their `weights` may
    have a size of 1.

    >>> pose, weights = np.ones((1, 1, 3, 1, 2, 2)), np.ones((1, 1, 2, 2))  # Three votes of 2s.
    >>> votes = class_votes(pose, np.ones((1, 1, 3, 1)), weights, coordinate_addition=False)
    >>> votes.sum_over_children(np.ones((1, 1, 3, 1))).tolist()
    [[[[6.0, 6.0, 6.0, 6.0]]]]
    """

    grid: tuple[int, ...] = flax.struct.field(pytree_node=False)  # Of parents; () for classes.
    implementation: str | None = flax.struct.field(pytree_node=False)
    stored: Float[Array, "B P N J D"] | None = None  # If given, these are the votes.

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `values`, without computing them."""
        if self.stored is not None:
            return self.stored.shape
        batch, *_, entries = self.child_pose.shape
        return batch, *self.children.shape, self.weights.shape[3], entries

    @property
    def values(self) -> Float[Array, "B P N J D"]:
        """All the votes in memory, which is many times slower than the sums."""
        values, size = self.stored, self.weights.shape[-1]
        if values is None:
            pose = self.pose.reshape(*self.shape[:3], -1, size)
            weights = self.weights.reshape(*self.shape[2:4], size, size)
            values = jnp.einsum("bpnxy,njyz->bpnjxz", pose, weights, precision="highest")
            values = values.reshape(self.shape)
            values = values if self.offsets is None else values + self.offsets[None, None, :, None]
        return values if self.shifts is None else values + self.shifts[None, None]

    @property
    def pose(self) -> Float[Array, "B P N D"]:
        """That of the child which casts each vote."""
        return self.child_pose.reshape(self.shape[0], -1, self.shape[-1])[:, self.children]

    @property
    def activation(self) -> Float[Array, "B P N"]:
        """That of the child which casts each vote."""
        return by_shares(_activation, (self,), (self.axes,))

    def sum_over_children(
        self, weights: Float[ArrayLike, "B P N J"], squared_from: OfParents | None = None
    ) -> OfParents:
        """sum_i weights_ij V_ij; or the same of (V_ij - squared_from_j)^2."""
        return self._sum(squared_from, r=self._whole(weights, "B P N J"))[:, :, -1]

    def sum_over_entries(
        self, weights: OfParents, squared_from: OfParents | None = None
    ) -> Float[Array, "B P N J"]:
        """sum_d weights_jd V_ijd; or the same of (V_ijd - squared_from_jd)^2."""
        weights = self._whole(weights, "B P J D")
        by_power = [weights] if squared_from is None else [jnp.zeros_like(weights), weights]
        return self._sum(squared_from, coefficients=jnp.stack(by_power, axis=2))

    def moments(
        self, weights: Float[ArrayLike, "B P N J"], epsilon: float = EPSILON
    ) -> tuple[Float[Array, "B P J 1"], OfParents, OfParents]:
        """The weights' total, and the mean and variance that they give each parent's votes.

        They are both sums over children, over total + epsilon. Their gradients share one pass.
        """
        weights = self._whole(weights, "B P N J")
        total, still = unfused(weights.sum(axis=2)[..., None]), jax.lax.stop_gradient
        load = total + epsilon
        centre = still(self).sum_over_children(still(weights)) / still(load)
        first, second = jnp.unstack(self._sum(centre, r=weights), axis=2)
        shift = (first - epsilon * centre) / load  # It is 0, but has the mean's gradient.
        return total, centre + shift, (second - shift * (2 * first - total * shift)) / load

    def softmax(self, logits: Float[Array, "B P N J"]) -> Float[Array, "B P N J"]:
        """Shares each child among all its parents: every type, in every window that holds it."""
        return by_shares(_softmax, (self, logits), (self.axes, 0))

    def on_grid(self, pose: Array, activation: Array) -> tuple[Array, Array]:
        """Parents' [B, P, J, D] and [B, P, J] as the next layer takes them."""
        shape, side = (pose.shape[0], *self.grid, pose.shape[2]), math.isqrt(pose.shape[3])
        # Explicit sharding lets a reshape split only one axis.
        return pose.reshape(*shape, side**2).reshape(*shape, side, side), activation.reshape(shape)

    @property
    def axes(self) -> "Votes":
        """Where each array has its examples, as for `jax.vmap`."""
        shared = dict.fromkeys(("weights", "offsets", "shifts"))
        return self.replace(child_pose=0, child_activation=0, stored=0, **shared)

    @property
    def suit_kernels(self) -> bool:
        return self.stored is None and self.shape[-1] == 16

    def _whole(self, array: ArrayLike, axes: str, name: str = "weights") -> Array:
        sizes, shape = dict(zip("BPNJD", self.shape, strict=True)), jnp.shape(array)
        wanted = [sizes[axis] for axis in axes.split()]
        if len(shape) != 4 or any(n not in (1, m) for n, m in zip(shape, wanted, strict=True)):
            raise ValueError(f"{name} must have shape [{axes}] = {wanted}, not {list(shape)}.")
        return jnp.broadcast_to(jnp.asarray(array, jnp.float32), wanted)

    def _sum(self, centre: Array | None, **given: Array) -> Array:
        if centre is not None:
            given["centre"] = self._whole(centre, "B P J D", "squared_from")
        name = self.implementation if self.suit_kernels else "reference"
        return dispatch("vote_sums", _SUMS, name, self, given, axes=(self.axes, 0))


def _reference_sums(votes: Votes, given: Arrays) -> Array:
    powers = [votes.values]
    if "centre" in given:
        powers = [(powers[0] - given["centre"][:, :, None]) ** k for k in (1, 2)]
    if "r" in given:
        return jnp.stack([(given["r"][..., None] * x).sum(axis=2) for x in powers], axis=2)
    terms = (given["coefficients"][:, :, k, None] * x for k, x in enumerate(powers))
    return jnp.sum(sum(terms), axis=-1)


_SUMS: dict[str, Callable[..., Any]] = {"reference": _reference_sums, "xla": xla.sums}
_SUMS |= {"cpu": cpu.sums, "gpu": gpu.sums}


def _activation(votes: Votes) -> Array:
    windows = Windows.of(votes, examples_first=True)
    by_child = windows.gather(votes.child_activation.transpose(3, 1, 2, 0))
    return unfused(by_child.T.reshape(votes.shape[:3]))


def _softmax(votes: Votes, logits: Array) -> Array:
    windows = Windows.of(votes, examples_first=True)

    def across(values: Array, combine: Callable[..., Array], neutral: float) -> Array:
        by_child = windows.across(values.reshape(-1, values.shape[2]).T, combine, neutral)
        return by_child.T.reshape(*values.shape, 1)

    largest = across(jax.lax.stop_gradient(logits).max(axis=-1), jnp.maximum, -jnp.inf)
    weights = jnp.exp(logits - largest)
    return weights / across(unfused(weights.sum(axis=-1)), jnp.add, 0.0)


def conv_votes(
    pose: Float[ArrayLike, "B H W I n n"],
    activation: Float[ArrayLike, "B H W I"],
    weights: Float[ArrayLike, "kh kw I J D D"],
    *,
    stride: int,
    implementation: str | None = None,
) -> Votes:
    """V_ij = M_i W_ij for the children in each VALID window (Hinton et al. 2018, section 2).

    Poses are n x n, for any n. With D = n x n in place of n, they are treated as plain vectors.

    >>> pose, weights = np.ones((1, 5, 5, 2, 3, 3)), np.ones((3, 3, 2, 4, 3, 3))
    >>> votes = conv_votes(pose, np.ones((1, 5, 5, 2)), weights, stride=2)
    >>> votes.grid, votes.values.shape, float(votes.values.max())
    ((2, 2), (1, 4, 18, 4, 9), 3.0)
    """
    sizes = check_shapes(
        pose=(pose, "B H W I n n"),
        activation=(activation, "B H W I"),
        weights=(weights, "kh kw I J D D"),
    )
    side, size, entries = sizes["n"], sizes["D"], sizes["n"] ** 2
    if size not in (side, entries):
        raise ValueError(
            f"weights must end in {side}x{side} or {entries}x{entries}, not {size}x{size}."
        )
    if sizes["kh"] > sizes["H"] or sizes["kw"] > sizes["W"]:
        window, grid = jnp.shape(weights)[:2], jnp.shape(pose)[1:3]
        raise ValueError(f"A window of {window} does not fit a grid of {grid}.")
    if not isinstance(stride, int | np.integer) or stride < 1:
        raise ValueError(f"stride must be a Python int of at least 1, not {stride!r}.")
    pose, activation, weights = (jnp.asarray(x, jnp.float32) for x in (pose, activation, weights))
    flat = pose.reshape(*activation.shape, entries)
    votes = Votes(flat, activation, weights, None, None, int(stride), (), implementation)
    return votes.replace(grid=votes.parent_grid)


def class_votes(
    pose: Float[ArrayLike, "B H W I n n"],
    activation: Float[ArrayLike, "B H W I"],
    weights: Float[ArrayLike, "I J D D"],
    *,
    coordinate_addition: bool = True,
    implementation: str | None = None,
) -> Votes:
    """Every child's vote for J parents at one position (Hinton et al. 2018, section 4).

    Coordinate addition adds (column + 0.5) / W and (row + 0.5) / H to the first two entries of each
    vote's last column.

    >>> pose, weights = np.zeros((1, 1, 2, 1, 2, 2)), np.ones((1, 1, 2, 2))
    >>> class_votes(pose, np.ones((1, 1, 2, 1)), weights).values[0, 0, :, 0].tolist()
    [[0.0, 0.25, 0.0, 0.5], [0.0, 0.75, 0.0, 0.5]]
    """
    sizes = check_shapes(pose=(pose, "B H W I n n"), weights=(weights, "I J D D"))
    height, width, size = sizes["H"], sizes["W"], sizes["n"]
    shared = jnp.broadcast_to(weights, (height, width, *jnp.shape(weights)))
    votes = conv_votes(pose, activation, shared, stride=1, implementation=implementation)
    if not coordinate_addition:
        return votes.replace(grid=())
    if size < 2:
        raise ValueError("Coordinate addition needs poses of at least 2x2.")
    offsets = np.zeros((height, width, sizes["I"], size, size), np.float32)
    offsets[..., 0, -1] = (np.arange(width)[:, None] + 0.5) / width
    offsets[..., 1, -1] = (np.arange(height)[:, None, None] + 0.5) / height
    return votes.replace(grid=(), offsets=jnp.asarray(offsets.reshape(-1, size * size)))
