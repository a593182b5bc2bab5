"""Training an SCAE with the consistency extension. It sees images alone, never labels."""

import dataclasses
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from scipy.optimize import linear_sum_assignment

from scae_jax._errors import InputError
from scae_jax._settings import Between, Count, CountOrZero, NonNegative, Positive, Settings
from scae_jax.data._distortion import Distortion
from scae_jax.evaluation._neighbours import (
    centred_pixels,
    directions,
    link_neighbours,
    linked_groups,
    settle,
    support,
)
from scae_jax.models import ScaeConfig, ScaeOutput
from scae_jax.models._consistency import (
    ConsistencyHead,
    contrastive_loss,
    membership_loss,
)
from scae_jax.tasks._base import apply
from scae_jax.training._step import Metrics, Params

HEAD = "consistency_head"  # Its place among the parameters. Only training needs it.
_UNGROUPED = -1


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConsistencyConfig(Settings):
    contrast: NonNegative = 0.0  # The weight of the contrastive loss. 0 turns all of this off.
    temperature: Positive = 0.4
    distortion: Distortion = Distortion()
    group_every: CountOrZero = 0  # In steps. 0 never forms groups.
    group_examples: Annotated[int, Between(2)] = 60_000
    neighbours: Count = 10
    pixels: NonNegative = 0.0  # The weight of links between images whose pixels are alike.
    settling: CountOrZero = 0  # Rounds in which images follow their neighbours into groups.
    least_support: Annotated[float, Between(0, 1)] = 0.8  # Of an image's links, for its group.
    agreement: NonNegative = 30.0  # The weight of the head's naming the group of both views.
    membership: NonNegative = 10.0  # The weight of objects' following the groups.

    def check(self, model: ScaeConfig, groups: int, weight_decay: float) -> None:
        if self.contrast and not model.parts.special_features:
            raise InputError(
                "consistency.contrast works on the parts' special features. Set it to 0, or "
                "model.parts.special_features above 0."
            )
        if self.contrast and self.group_every and model.objects.count < groups:
            raise InputError(
                f"consistency.group_every gives each of the {groups} clusters its own objects. "
                f"Set model.objects.count to at least {groups}."
            )
        if self.contrast and weight_decay:
            raise InputError(
                "optimizer.weight_decay would wear away the groups, which are kept with the "
                "parameters. Set it or consistency.contrast to 0."
            )


class Consistency:
    def __init__(self, config: ConsistencyConfig, groups: int) -> None:
        self._config, self._head = config, ConsistencyHead(groups)

    def init(self, key: Array, features: tuple[int, int], images: int) -> Params:
        """Each image's group is kept with the parameters, so that checkpoints hold it."""
        head = self._head.init(key, jnp.zeros((1, *features)), None)["params"]
        return {"head": head, "found": jnp.full(images, _UNGROUPED, jnp.float32)}

    def loss(
        self,
        params: Params,
        plain: ScaeOutput,
        distorted: ScaeOutput,
        rows: Array,
        axis_name: str | None,
    ) -> tuple[Array, Metrics]:
        config = self._config
        first, second = (
            apply(self._head, params["head"], view.parts.features, axis_name)
            for view in (plain, distorted)
        )
        contrast = contrastive_loss(
            first.projection, second.projection, config.temperature, axis_name
        )
        groups = jax.nn.one_hot(params["found"][jnp.tile(rows, 2)].astype(int), self._head.groups)
        logits = jnp.concatenate([first.group_logits, second.group_logits])
        presence = jnp.concatenate([plain.prior_presence, distorted.prior_presence])
        terms = {
            "contrast": contrast,
            "agreement": jnp.mean(optax.softmax_cross_entropy(logits, groups)),
            "membership": membership_loss(presence, groups),
        }
        return jnp.asarray(sum(getattr(config, name) * terms[name] for name in terms)), terms

    def regroup(
        self, params: Params, rows: np.ndarray, features: np.ndarray, images: np.ndarray | None
    ) -> Params:
        """Groups those rows of the training images, given their special features."""
        config, count = self._config, self._head.groups
        embedding = np.asarray(apply(self._head, params["head"], features, None).embedding)
        links = link_neighbours(directions(embedding), config.neighbours)
        if images is not None:
            pixels = directions(centred_pixels(images))
            links += config.pixels * link_neighbours(pixels, config.neighbours)
        groups = settle(links, linked_groups(links, count), config.settling)
        # Groups keep their numbers where they can, and so their objects.
        before = params["found"][rows, None] == np.arange(count)
        numbers = linear_sum_assignment(np.eye(count)[groups].T @ before, maximize=True)[1]
        sure = support(links, groups) >= config.least_support
        found = np.full_like(params["found"], _UNGROUPED)
        found[rows[sure]] = numbers[groups[sure]]
        return params | {"found": found}
