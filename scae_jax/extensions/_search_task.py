"""Constellations, with the choice of our search in place of the autoencoder."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array

from scae_jax import InputError
from scae_jax.extensions._constellation_search import ConstellationSearch
from scae_jax.extensions._scae import ExtendedEncoderConfig
from scae_jax.models import ConstellationConfig
from scae_jax.settings import CountOrZero
from scae_jax.tasks import ConstellationRunConfig, ConstellationTask, Step
from scae_jax.training import Batch, Metrics, Params


class _ModelConfig(ConstellationConfig):
    encoder: ExtendedEncoderConfig = ExtendedEncoderConfig(**vars(ConstellationConfig.encoder))


class ConstellationSearchRunConfig(ConstellationRunConfig):
    model: _ModelConfig = _ModelConfig()
    search_shapes: CountOrZero = 0  # A search over so many learned shapes replaces the networks.


class ConstellationSearchTask(ConstellationTask[ConstellationSearchRunConfig]):
    """With `search_shapes` off, this is the paper's task."""

    config_class = ConstellationSearchRunConfig

    @classmethod
    def make_module(
        cls, config: ConstellationSearchRunConfig, facts: Mapping[str, Any]
    ) -> nn.Module:
        model = config.model
        if not config.search_shapes:
            return super().make_module(config, facts)
        if model.votes < 3 or model.baseline:
            raise InputError("search_shapes needs model.votes of 3 or more, and no model.baseline.")
        return ConstellationSearch(config.search_shapes, model.objects.count, model.votes)

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        if not self.config.search_shapes:
            return super().loss(params, batch, step)
        examples = self.draw(jax.vmap(jax.random.split)(step.keys)[:, 0])
        found = self.module.apply({"params": params}, examples.points, examples.presence)
        return -found.gain.mean(), {}
