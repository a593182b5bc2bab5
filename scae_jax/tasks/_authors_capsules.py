"""The matrix capsules of the authors' released code, as a classifier."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
from jaxtyping import Array

from scae_jax.models import AuthorsCapsules, AuthorsCapsulesConfig
from scae_jax.models._authors_capsules import weight_penalty
from scae_jax.settings import NonNegative, Settings
from scae_jax.tasks._classifier import ClassifierRunConfig
from scae_jax.tasks._em_capsules import CapsulesTask
from scae_jax.training import Batch, Metrics, Params, Step


class AuthorsLossConfig(Settings):
    # An L2 penalty that, unlike the optimizer's, spares the biases.
    weight_decay: NonNegative = 2e-7


class AuthorsRunConfig(ClassifierRunConfig):
    model: AuthorsCapsulesConfig = AuthorsCapsulesConfig()
    loss: AuthorsLossConfig = AuthorsLossConfig()


class AuthorsCapsulesTask(CapsulesTask[AuthorsRunConfig]):
    config_class, kind = AuthorsRunConfig, "em_authors"

    @classmethod
    def make_module(cls, config: AuthorsRunConfig, facts: Mapping[str, Any]) -> nn.Module:
        return AuthorsCapsules(
            len(facts["class_names"]), config.model, **config.image_module_options
        )

    def example_losses(self, logits: Array, labels: Array, step: Array) -> Array:
        return super().example_losses(logits, labels, step) / self.classes

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        spread, metrics = super().loss(params, batch, step)
        decay = self.config.loss.weight_decay * weight_penalty(params)
        return spread + decay, metrics | {"spread": spread, "weight_decay": decay}
