"""The paper's objective, on images."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax import InputError, evaluation
from scae_jax.data import Split
from scae_jax.models import Scae, ScaeConfig, ScaeLossConfig, ScaeOutput, scae_loss
from scae_jax.settings import Fraction, Settings
from scae_jax.tasks import _verdicts
from scae_jax.tasks._base import RunConfig
from scae_jax.tasks._clustering import (
    ClusteringEvaluationConfig,
    ClusteringRunConfig,
    ClusteringTask,
    Features,
)
from scae_jax.training import Batch, Metrics, Params, Step


class CurriculumConfig(Settings):
    # The share of the steps after which the weight `loss.posterior_within` rises from 0.
    within_from: Fraction = 0.0
    within_until: Fraction = 0.0  # The share by which it is whole.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.within_from > self.within_until:
            raise InputError(
                f"within_until is {self.within_until}. Raise it to at least within_from, "
                f"which is {self.within_from}."
            )


class ScaeEvaluationConfig(ClusteringEvaluationConfig):
    # Which presences of objects give the headline scores and the clusters.
    presence: Literal["prior", "posterior"] = "prior"


class ScaeRunConfig(ClusteringRunConfig):
    model: ScaeConfig = ScaeConfig()
    loss: ScaeLossConfig = ScaeLossConfig()
    curriculum: CurriculumConfig = CurriculumConfig()
    evaluation: ScaeEvaluationConfig = ScaeEvaluationConfig()


Config = TypeVar("Config", bound=ScaeRunConfig)


class ScaeTask(ClusteringTask[Config]):
    """Its clusters are those of k-means on the objects' presences."""

    method = "The paper's SCAE (Kosiorek et al., 2019), with this run's sizes and loss weights."
    config_class: ClassVar[type[RunConfig]] = ScaeRunConfig
    module_class: ClassVar[type[Scae]] = Scae
    presence_kinds = "prior", "posterior"
    cure_for_chance = (
        "The objects follow something other than the classes. Those of configs/custom.py, which "
        "are our extension, find them more often."
    )

    @classmethod
    def make_module(cls, config: Config, facts: Mapping[str, Any]) -> nn.Module:
        return cls.module_class(config.model, **config.image_module_options)

    def loss_of_output(
        self, output: ScaeOutput, params: Params, batch: Batch, step: Step
    ) -> tuple[Array, Metrics]:
        weights = self.config.loss
        loss, terms = scae_loss(output, weights, classes=self.clusters, axis_name=step.axis_name)
        start, end = self.config.curriculum.within_from, self.config.curriculum.within_until
        if end:
            to_come = (end - step.number / self.config.steps) / max(end - start, 1e-9)
            loss -= jnp.clip(to_come, 0, 1) * weights.posterior_within * terms["posterior_within"]
        return loss, terms

    def diagnose(self, row: Mapping[str, float]) -> dict[str, str]:
        model, found = self.config.model, dict[str, str]()
        if "parts_present" in row and self.config.loss.image_likelihood:
            found |= _verdicts.dead_parts(row["parts_present"], model.parts)
        if "posterior_between" in row and row["step"] >= self.config.steps / 10:
            found |= _verdicts.one_object(row["posterior_between"], model.objects.count)
        if row["step"] >= self.config.curriculum.within_until * self.config.steps:
            found |= super().diagnose(row)
        return found

    def _all_scores(
        self, train: Split, train_features: Features, scored: Split, features: Features
    ) -> dict[str, Any]:
        together = np.concatenate([x[self._headline] for x in (train_features, features)])
        labels = np.concatenate([np.asarray(train.labels), np.asarray(scored.labels)])
        together, labels = together[labels >= 0], labels[labels >= 0]
        return super()._all_scores(train, train_features, scored, features) | {
            "lin_match_all_splits": evaluation.lin_match(together, together, labels, self.clusters)
        }
