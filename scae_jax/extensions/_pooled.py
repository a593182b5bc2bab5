"""The control for matrix capsules: their stem and their recipe, with pooling in their place."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.extensions._backbones.task import BackboneTask
from scae_jax.extensions._em_capsules import WINDOW, ExtendedEmCapsules
from scae_jax.extensions._em_task import ExtendedEmRunConfig
from scae_jax.extensions._residual import NormedConv
from scae_jax.models.layers import ExampleKeys, dense
from scae_jax.training import Params

_SMALLEST_GROUP = 8


class Pooled(ExtendedEmCapsules):
    """Returns logits. Each layer of convolutional capsules becomes a convolution of its window."""

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"], keys: ExampleKeys | None = None) -> Any:
        config, x = self.config, self.features(images, keys, 1)
        groups, *options = self.conv_options
        # A channel that is normalised by itself has the same mean in every image.
        groups = min(groups, max(1, config.channels // _SMALLEST_GROUP))
        for number, layer in enumerate(self.hidden):
            sizes = config.channels, WINDOW, layer.stride
            x = NormedConv(*sizes, groups, *options, name=f"plain_{number}")(x)
        return dense(x.astype(jnp.float32).mean(axis=(1, 2)), self.classes, "logits")


class PooledTask(BackboneTask[ExtendedEmRunConfig]):
    """It learns by cross-entropy, so the fields of routing, loss and decoder do nothing."""

    kind = "pooled"
    config_class, heads = ExtendedEmRunConfig, ("logits",)

    @classmethod
    def make_module(cls, config: ExtendedEmRunConfig, facts: Mapping[str, Any]) -> nn.Module:
        return Pooled(len(facts["class_names"]), config.model, **config.capsule_options(facts))

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        return jnp.asarray(self.module.apply({"params": params}, inputs, keys))
