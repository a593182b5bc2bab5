"""Training an SCAE with the consistency extension. It sees images alone, never labels."""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from scae_jax.data._distortion import Distortion
from scae_jax.evaluation._graph import Links, _spread, settle
from scae_jax.extensions._consistency_head import ConsistencyHead, contrastive_loss, membership_loss
from scae_jax.extensions._wholes.neighbours import Neighbours
from scae_jax.models import Parts, ScaeOutput
from scae_jax.settings import Between, Count, CountOrZero, NonNegative, Positive, Settings
from scae_jax.tasks._base import apply
from scae_jax.training._devices import Devices
from scae_jax.training._step import Metrics, Params

UNGROUPED = -1


class ConsistencyConfig(Settings):
    # The weight of the contrastive loss. 0 turns off the whole section.
    contrast: NonNegative = 0.0
    temperature: Positive = 0.4  # Divides the similarities that the contrastive loss compares.
    distortion: Distortion = Distortion()
    group_every: CountOrZero = 0  # The steps between groupings of the training images, or 0.
    # The most training images that are grouped.
    group_examples: Annotated[int, Between(2)] = 60_000
    neighbours: Count = 10  # Each image is linked to so many of its nearest others.
    # The weight of links between images whose pixels are alike. They suit light on black.
    pixels: NonNegative = 0.0
    settling: CountOrZero = 0  # The rounds in which images follow their neighbours into groups.
    # An image joins a group only if this share of its links stay in it.
    least_support: Annotated[float, Between(0, 1)] = 0.8
    # The weight of naming the group from the special features of both views.
    agreement: NonNegative = 30.0
    membership: NonNegative = 10.0  # The weight of the objects' following the groups.


def described(parts: Parts) -> Array:
    """What the head reads: the special features, or the poses of parts that have none."""
    has_features = parts.features.shape[-1] > 0
    return parts.features if has_features else parts.pose.reshape(*parts.presence.shape, 6)


def support(links: Links, members: Array, count: int) -> Array:
    """The share of each node's links that stay within its class."""
    ends = _spread(links, jax.nn.one_hot(members, count))
    return ends[jnp.arange(len(members)), members] / ends.sum(axis=1)


class Consistency:
    def __init__(self, config: ConsistencyConfig, groups: int) -> None:
        self._config, self._head = config, ConsistencyHead(groups)

    def init(self, key: Array, features: tuple[int, int]) -> Params:
        return {"head": self._head.init(key, jnp.zeros((1, *features)), None)["params"]}

    def loss(
        self,
        params: Params,
        plain: ScaeOutput,
        distorted: ScaeOutput,
        found: Array,
        axis_name: str | None,
    ) -> tuple[Array, Metrics]:
        config = self._config
        first, second = (
            apply(self._head, params["head"], described(view.parts), axis_name)
            for view in (plain, distorted)
        )
        contrast = contrastive_loss(
            first.projection, second.projection, config.temperature, axis_name
        )
        groups = jax.nn.one_hot(jnp.tile(found, 2), self._head.groups)
        logits = jnp.concatenate([first.group_logits, second.group_logits])
        presence = jnp.concatenate([plain.prior_presence, distorted.prior_presence])
        terms = {
            "contrast": contrast,
            "agreement": jnp.mean(optax.softmax_cross_entropy(logits, groups)),
            "membership": membership_loss(presence, groups),
        }
        return jnp.asarray(sum(getattr(config, name) * terms[name] for name in terms)), terms

    def regroup(
        self,
        params: Params,
        earlier: np.ndarray,
        rows: np.ndarray,
        features: np.ndarray,
        images: np.ndarray | None,
    ) -> np.ndarray:
        """Each training image's group. Only `rows` get one, by their special features."""
        from scipy.optimize import linear_sum_assignment
        from sklearn.preprocessing import normalize

        from scae_jax.extensions._centred_pixels import centred_pixels

        config, count = self._config, self._head.groups
        embedding = np.asarray(apply(self._head, params["head"], features, None).embedding)
        spaces = [embedding] if images is None else [embedding, centred_pixels(images)]
        nearest = Neighbours(Devices(jax.local_devices()), config.neighbours, len(rows))
        near = [nearest(normalize(x - x.mean(axis=0))[:, None])[0] for x in spaces]
        weights = np.array([1, config.pixels], "f4")[: len(near)].repeat(near[0].shape[1])
        links = Links(np.hstack(near), weights)
        groups = jax.jit(Links.divide, static_argnums=2)(links, jax.random.key(0), count).members
        groups = settle(links, groups, count, config.settling)
        sure = np.asarray(support(links, groups, count)) >= config.least_support
        groups = np.asarray(groups)
        # Groups keep their numbers where they can, and so their objects.
        before = earlier[rows, None] == np.arange(count)
        numbers = linear_sum_assignment(np.eye(count)[groups].T @ before, maximize=True)[1]
        found = np.full_like(earlier, UNGROUPED)
        found[rows[sure]] = numbers[groups[sure]]
        return found
