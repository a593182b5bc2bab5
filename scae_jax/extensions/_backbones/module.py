"""A backbone as a Flax module, whose weights are parameters that never train."""

import json
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float

from scae_jax.extensions._backbones.inputs import prepared
from scae_jax.extensions._backbones.networks import NETWORKS
from scae_jax.extensions._resampling import averaged

_GRID = 2


def features(weights: Any, about: Mapping[str, Any], images: Float[Array, "B H W C"]) -> Array:
    """From images in 0..1: a coarse grid, each of whose cells holds the whole's summary too."""
    grid, summary = NETWORKS[about["network"]](weights, about, prepared(images, about))
    grid = averaged(grid, _GRID, _GRID)
    return jnp.concatenate([grid, jnp.broadcast_to(summary[:, None, None], grid.shape)], axis=-1)


class Backbone(nn.Module):
    """Its features are standardised, by the "mean" and "deviation" among its weights."""

    about: str  # JSON, since a module's fields must be hashable.

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"]) -> Array:
        about = json.loads(self.about)
        own = {
            name: self.param(name, nn.initializers.zeros, x) for name, x in about["shapes"].items()
        }
        weights = unflatten_dict(own, sep=".")
        return (features(weights, about, images) - own["mean"]) / own["deviation"]
