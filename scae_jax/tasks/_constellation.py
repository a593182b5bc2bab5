"""Grouping points into constellations."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array

from scae_jax import evaluation
from scae_jax.data._constellations import Constellations, draw_constellation
from scae_jax.models import (
    ConstellationAutoencoder,
    ConstellationConfig,
    ConstellationLossConfig,
    constellation_loss,
)
from scae_jax.settings import Count, Settings
from scae_jax.tasks._base import DataSource, Report, RunConfig, Task
from scae_jax.training import Devices, ExampleMap
from scae_jax.training._step import Batch, Metrics, Params, Step, example_keys

_FIRST_INDEX = {"validation": 0, "test": 2**30}
_SHOWN = 18


class ConstellationDataConfig(Settings):
    # The released code scales all examples alike; the paper scales each by its own extremes.
    scaling: Literal["shared", "example"] = "shared"


class ConstellationEvaluationConfig(Settings):
    examples: Count = 10_000  # How many constellations are scored.


class ConstellationRunConfig(RunConfig):
    data: ConstellationDataConfig = ConstellationDataConfig()
    model: ConstellationConfig = ConstellationConfig()
    loss: ConstellationLossConfig = ConstellationLossConfig()
    evaluation: ConstellationEvaluationConfig = ConstellationEvaluationConfig()


Config = TypeVar("Config", bound=ConstellationRunConfig)


class ConstellationTask(Task[Config]):
    """Points that are drawn afresh at every step, and grouped without labels."""

    kind = "constellation"
    config_class: ClassVar[type[RunConfig]] = ConstellationRunConfig

    def __init__(self, config: Config, source: DataSource, devices: Devices) -> None:
        super().__init__(config, source, devices)
        each = config.data.scaling == "example"
        self.draw = jax.vmap(functools.partial(draw_constellation, scale_each_example=each))
        self._segment = ExampleMap(self._segment_batch, devices, 500)

    @classmethod
    def make_module(cls, config: Config, facts: Mapping[str, Any]) -> nn.Module:
        return ConstellationAutoencoder(config.model, **config.module_options)

    def init(self, key: Array) -> Params:
        example = self.draw(key[None])
        return self.module.init(key, example.points, example.presence)["params"]

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        data_keys, noise_keys = jax.vmap(jax.random.split, out_axes=1)(step.keys)
        drawn = self.draw(data_keys)
        output = self.module.apply({"params": params}, drawn.points, drawn.presence, noise_keys)
        return constellation_loss(output, self.config.loss, axis_name=step.axis_name)

    def monitor(self, params: Params) -> dict[str, float]:
        return {"segmentation_error": self._score(params, "validation")[0]}

    def report(self, params: Params, split: str | None = None) -> Report:
        from scae_jax.plots import segmentations

        split, count = split or "test", self.config.evaluation.examples
        error, examples, found = self._score(params, split)
        shown = np.flatnonzero(examples.presence.any(axis=1))[:_SHOWN]
        arrays = [x[shown] for x in (examples.points, examples.presence, examples.owner, found)]
        lumped = evaluation.segmentation_error(0 * found, examples.owner, examples.presence)
        results = {"split": split, "examples": {split: count}, "segmentation_error": error}
        return Report(
            results=results | {"baselines": {"one_object": {"segmentation_error": lumped}}},
            summary=[
                f"Segmentation error on {count:,} {split} examples: {error:.1%}",
                f"With one object for all points: {lumped:.1%}",
            ],
            figures=iter([("segmentations", segmentations(*arrays))]),
        )

    def _score(self, params: Params, split: str) -> tuple[float, Any, np.ndarray]:
        indices = np.arange(self.config.evaluation.examples, dtype=np.int32) + _FIRST_INDEX[split]
        examples, found = self._segment(params, indices)
        error = evaluation.segmentation_error(found, examples.owner, examples.presence)
        return error, examples, found

    def _segment_batch(self, params: Params, indices: Array) -> tuple[Constellations, Array]:
        examples = self.draw(example_keys(jax.random.key(0), indices))
        output = self.module.apply({"params": params}, examples.points, examples.presence)
        return examples, output.assignment
