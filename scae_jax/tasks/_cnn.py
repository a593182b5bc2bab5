"""The baseline CNN as a classifier."""

from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import flax.linen as nn
from jaxtyping import Array

from scae_jax.models import Cnn, CnnConfig
from scae_jax.tasks._base import RunConfig, apply
from scae_jax.tasks._classifier import ClassifierRunConfig, ClassifierTask
from scae_jax.training import Params


class CnnRunConfig(ClassifierRunConfig):
    model: CnnConfig = CnnConfig()


Config = TypeVar("Config", bound=CnnRunConfig)


class CnnTask(ClassifierTask[Config]):
    kind = "cnn"
    config_class: ClassVar[type[RunConfig]] = CnnRunConfig
    module_class: ClassVar[type[Cnn]] = Cnn

    @classmethod
    def make_module(cls, config: Config, facts: Mapping[str, Any]) -> nn.Module:
        classes = len(facts["class_names"])
        return cls.module_class(classes, config.model, **config.image_module_options)

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        return apply(self.module, params, inputs, keys)
