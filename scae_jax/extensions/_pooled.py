"""The control for matrix capsules: their stem and their recipe, with pooling in their place."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.extensions._em_capsules import ExtendedEmCapsules, GroupNorm
from scae_jax.extensions._em_task import ExtendedEmRunConfig
from scae_jax.models._layers import ConvRelu, ExampleKeys, dense, pad_same
from scae_jax.tasks import ClassifierTask
from scae_jax.tasks._base import apply
from scae_jax.training._step import Params


class Pooled(ExtendedEmCapsules):
    """Returns logits. Each layer of convolutional capsules becomes a convolution of its window."""

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"], keys: ExampleKeys | None = None) -> Any:
        config, x = self.config, self.features(images, keys, 1)
        for number, layer in enumerate(self.hidden):
            size, stride, name = layer.kernel_size, layer.stride, f"plain_{number}"
            conv = ConvRelu(
                config.channels, size, stride, self.implementation, self.tf32, name=name
            )
            x = GroupNorm(config.norm_groups, name=f"{name}_norm")(conv(pad_same(x, size, stride)))
        return dense(x.astype(jnp.float32).mean(axis=(1, 2)), self.classes, "logits")


class PooledTask(ClassifierTask[ExtendedEmRunConfig]):
    """It learns by cross-entropy, so the fields of routing, loss and decoder do nothing."""

    config_class, heads = ExtendedEmRunConfig, ("logits",)

    @classmethod
    def make_module(cls, config: ExtendedEmRunConfig, facts: Mapping[str, Any]) -> nn.Module:
        return Pooled(len(facts["class_names"]), config.model, **config.image_module_options)

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        return jnp.asarray(apply(self.module, params, inputs, keys))
