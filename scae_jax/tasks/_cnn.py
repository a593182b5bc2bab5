"""The baseline CNN as a classifier."""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
from jaxtyping import Array

from scae_jax.models import Cnn, CnnConfig
from scae_jax.tasks._base import RunConfig
from scae_jax.tasks._classifier import ClassifierRunConfig, ClassifierTask
from scae_jax.training import Params


class CnnRunConfig(ClassifierRunConfig):
    model: CnnConfig = CnnConfig()


class CnnTask(ClassifierTask[CnnRunConfig]):
    kind = "cnn"
    config_class: ClassVar[type[RunConfig]] = CnnRunConfig
    module_class: ClassVar[type[Cnn]] = Cnn

    @classmethod
    def make_module(cls, config: CnnRunConfig, facts: Mapping[str, Any]) -> nn.Module:
        classes = len(facts["class_names"])
        return cls.module_class(classes, config.model, **config.image_module_options)

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        return self.module.apply({"params": params}, inputs, keys)
