"""An extension of the SCAE: two views of one image should look alike to its capsules.

A small head on the parts' special features learns to tell each image's other view from the rest
of the batch. It also holds a classifier of groups, which are found without labels and which
the object capsules then learn.
"""

import itertools

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from scae_jax.kernels.numerics import LOG_OF_ZERO
from scae_jax.models.layers import dense, einsum

_HIDDEN, _PROJECTED = 128, 32
_TINY = 1e-6


class Description(flax.struct.PyTreeNode):
    embedding: Float[Array, "B E"]  # In which neighbours are found.
    projection: Float[Array, "B P"]  # Of length 1; what views are compared by.
    group_logits: Float[Array, "B G"]


class ConsistencyHead(nn.Module):
    """Standardises over the whole batch, so `axis_name` names the axis that it is split over."""

    groups: int

    @nn.compact
    def __call__(self, features: Float[Array, "B M F"], axis_name: str | None) -> Description:
        x = features.reshape(len(features), -1)
        x -= _batch_mean(x, axis_name)
        x *= jax.lax.rsqrt(_batch_mean(jnp.square(x), axis_name) + 1e-5)
        embedding = nn.relu(dense(x, _HIDDEN, "embedding"))
        projection = dense(embedding, _PROJECTED, "projection")
        projection *= jax.lax.rsqrt(jnp.square(projection).sum(axis=1, keepdims=True) + _TINY)
        return Description(embedding, projection, dense(embedding, self.groups, "groups"))


def _batch_mean(x: Array, axis_name: str | None) -> Array:
    mean = x.mean(axis=0, keepdims=True)
    return mean if axis_name is None else jax.lax.pmean(mean, axis_name)


def contrastive_loss(
    first: Float[Array, "B P"],
    second: Float[Array, "B P"],
    temperature: float,
    axis_name: str | None,
) -> Float[Array, ""]:
    """The cross-entropy of picking each view's twin from all other views (Chen et al., 2020)."""
    own = jnp.concatenate([first, second])
    rows, everyone, start = jnp.arange(len(own)), own, jnp.int32(0)
    if axis_name is not None:
        # A sum of rows in their places: with an all-gather, a TPU's program lists dozens.
        start = jax.lax.axis_index(axis_name) * len(own)
        empty = jnp.zeros((jax.lax.axis_size(axis_name) * len(own), own.shape[1]), own.dtype)
        placed = jax.lax.dynamic_update_slice_in_dim(empty, own, start, axis=0)
        everyone = jax.lax.psum(placed, axis_name)
    logits = einsum("ap,bp->ab", own, everyone) / temperature
    logits += LOG_OF_ZERO * jax.nn.one_hot(start + rows, len(everyone))
    twins = start + (rows + len(first)) % len(own)
    return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(logits, twins))


def group_codes(groups: int, objects: int) -> np.ndarray:
    """[G, K]: which objects stand for each group. With too few objects, each has a set of them."""
    if groups <= objects:
        return np.eye(groups, dtype=np.float32)[:, np.arange(objects) % groups]
    sets = itertools.chain.from_iterable(
        itertools.combinations(range(objects), size) for size in range(1, objects + 1)
    )
    chosen = itertools.islice(itertools.cycle(sets), groups)
    return np.array([np.isin(np.arange(objects), members) for members in chosen], np.float32)


def membership_loss(presence: Float[Array, "B K"], groups: Float[Array, "B G"]) -> Float[Array, ""]:
    """Just the objects of an image's group should be present. A row of zeros is in no group."""
    codes = jnp.asarray(group_codes(groups.shape[1], presence.shape[1]))
    wanted = einsum("bg,gk->bk", groups, codes)
    log_prob = wanted * jnp.log(presence + _TINY) + (1 - wanted) * jnp.log1p(_TINY - presence)
    return -jnp.mean(log_prob.sum(axis=1) * groups.sum(axis=1))
