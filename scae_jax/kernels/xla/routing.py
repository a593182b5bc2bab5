"""The sums over votes for accelerators. `vote_sums.py` names the arrays.

The last axis of every large array is Q, batch x parent positions, which fills the lanes. The
gradient casts the votes again, and a large layer casts them for one tap of its window at a time.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.passes import Arrays
from scae_jax.kernels.routing_problem import Voters
from scae_jax.kernels.xla.routing_windows import Windows

MOST_AT_ONCE = 2**29  # Entries of votes, which XLA may well store.


def sums(voters: Voters, given: Arrays) -> Array:
    windows, (parents, size) = Windows.of(voters, examples_first=True), voters.weights.shape[3:5]
    of_parents = {k: jnp.moveaxis(x.reshape(-1, *x.shape[2:]), 0, -1) for k, x in given.items()}
    pose = windows.gather(voters.child_pose.transpose(3, 4, 1, 2, 0))
    weights = voters.weights.reshape(-1, parents, size, size)
    of_children = pose, weights, voters.offsets, voters.shifts, of_parents.pop("r", None)
    block = jax.checkpoint(lambda of_children: _block(of_parents, *of_children))
    is_batch = isinstance(windows.batch, int) and windows.batch > 1  # An export's is 1, or unknown.
    if is_batch and pose.size * parents > MOST_AT_ONCE:
        by_tap = jax.tree.map(lambda x: x.reshape(len(windows.taps), -1, *x.shape[1:]), of_children)
        found = jax.lax.map(block, by_tap)
        found = found.sum(axis=0) if "r" in given else found.reshape(-1, *found.shape[2:])
    else:
        found = block(of_children)
    return jnp.moveaxis(found, -1, 0).reshape(windows.batch, -1, *found.shape[:-1])


def _block(
    of_parents: Arrays,
    pose: Float[Array, "N 16 Q"],
    weights: Float[Array, "N J d d"],
    offsets: Float[Array, "N 16"] | None,
    shifts: Float[Array, "N J 16"] | None,
    r: Float[Array, "N J Q"] | None,
) -> Array:
    children, parents, size, _ = weights.shape
    entries = 16 // size, size  # Joining these axes of the votes would have XLA store them.
    pose = pose.reshape(children, 1, *entries, 1, -1)
    # Multiplications and additions, which fuse into what reads them and stay float32.
    products = (pose[:, :, :, k] * weights[:, :, None, k, :, None] for k in range(size))
    addends = (x.reshape(children, -1, *entries, 1) for x in (offsets, shifts) if x is not None)
    votes = functools.reduce(jnp.add, [*products, *addends])
    if squared := "centre" in of_parents:
        votes -= of_parents["centre"].reshape(1, parents, *entries, -1)
    if r is None:
        coefficients = of_parents["coefficients"][-1].reshape(1, parents, *entries, -1)
        return (coefficients * (jnp.square(votes) if squared else votes)).sum(axis=(2, 3))
    weighted = r[:, :, None, None] * votes
    terms = [weighted, weighted * votes] if squared else [weighted]
    return jnp.stack([x.sum(axis=0).reshape(parents, 16, -1) for x in terms])
