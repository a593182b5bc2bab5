"""Matrix capsules as a classifier."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array

from scae_jax._files.outputs import Figures
from scae_jax.data import Split
from scae_jax.models import (
    Capsules,
    EmCapsules,
    EmCapsulesConfig,
    margin_loss,
    spread_loss,
    spread_margin,
)
from scae_jax.settings import Settings
from scae_jax.tasks import _routing_report as routing
from scae_jax.tasks._base import Report, RunConfig
from scae_jax.tasks._classifier import ClassifierRunConfig, ClassifierTask, Config
from scae_jax.training import Params


class EmLossConfig(Settings):
    # `spread` is the paper's loss, and the others are its ablations. It ranks one class first, so
    # multi-label data takes `margin` in its place.
    kind: Literal["spread", "margin", "cross_entropy"] = "spread"


class EmRunConfig(ClassifierRunConfig):
    model: EmCapsulesConfig = EmCapsulesConfig()
    loss: EmLossConfig = EmLossConfig()

    def capsule_options(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """The spread loss only ranks classes, so under it they start half on."""
        starts_off = self.loss.kind != "spread" or "labels_per_image" in facts
        axes = 1 if self.data.example == "signal" else 2
        return self.image_module_options | {"starts_off": starts_off, "axes": axes}


class CapsulesTask(ClassifierTask[Config]):
    """For a model that ends in one capsule per class."""

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        return self.capsules(params, inputs, keys).logits

    def capsules(self, params: Params, inputs: Array, keys: Array | None) -> Capsules:
        return self.module.apply({"params": params}, inputs)

    def scores(self, logits: Array) -> Array:
        return jax.nn.sigmoid(logits)

    @property
    def _loss_kind(self) -> str:
        kind = getattr(getattr(self.config, "loss", None), "kind", "spread")
        return "margin" if kind == "spread" and self.splits.dataset.is_multi_label else kind

    def example_losses(self, logits: Array, labels: Array, step: Array) -> Array:
        if self._loss_kind == "cross_entropy":
            return super().example_losses(logits, labels, step)
        if self._loss_kind == "margin":
            return margin_loss(self.scores(logits), labels)
        return spread_loss(self.scores(logits), labels, spread_margin(step / self.config.steps))

    def report(self, params: Params, split: str | None = None) -> Report:
        report, images = super().report(params, split), self.scored(split)[1].images
        if not (found := routing.measure(self.module, params, images, self.centred)):
            return report  # A module of the user's, without our layers.
        verdict = [*report.verdict, found.pop("routing_verdict")]
        return dataclasses.replace(
            report,
            results=report.results | found | {"verdict": verdict},
            summary=[*report.summary, *routing.summary(found["routing"])],
            verdict=verdict,
            definitions=routing.DEFINITIONS,
        )

    def captions(self) -> dict[str, str]:
        captions = super().captions()
        if self._loss_kind == "spread":
            captions["curves"] += (
                " The spread loss asks for a margin that grows from 0.2 to 0.9 during training, "
                "so it can rise while the model improves. Judge by the accuracy."
            )
        return captions


EmConfig = TypeVar("EmConfig", bound=EmRunConfig)


class EmCapsulesTask(CapsulesTask[EmConfig]):
    kind = "em_capsules"
    method = "Matrix capsules (Hinton et al., 2018), with this run's sizes and routing."
    config_class: ClassVar[type[RunConfig]] = EmRunConfig
    module_class: ClassVar[type[EmCapsules]] = EmCapsules

    @classmethod
    def make_module(cls, config: EmConfig, facts: Mapping[str, Any]) -> nn.Module:
        classes = len(facts["class_names"])
        return cls.module_class(classes, config.model, **config.capsule_options(facts))

    def figures(self, params: Params, scored: Split, predictions: np.ndarray) -> Figures:
        from scae_jax.plots import vote_distances

        yield from super().figures(params, scored, predictions)
        if not isinstance(self.module, EmCapsules) or not self.config.model.routing.is_em:
            return  # Only EM routing can explain itself.
        explain: Any = jax.jit(functools.partial(self.module.apply, method="explain"))
        explained = explain({"params": params}, self.centred(scored.images[:1]))
        votes, weights, history = jax.device_get(explained)
        distances = np.linalg.norm(votes - history.pose[:, 0, None], axis=-1)
        marks = self.labelling.marks(np.asarray(scored.labels)[:1], self.classes)
        label = np.flatnonzero(marks).tolist()
        weights = history.assignments[:, 0] * weights[..., None]
        names = self.splits.dataset.class_names
        yield "routing", vote_distances(distances, weights, history.activation[:, 0], label, names)
