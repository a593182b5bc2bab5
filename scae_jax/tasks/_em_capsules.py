"""Matrix capsules as a classifier."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from matplotlib.figure import Figure

from scae_jax._settings import NonNegative, Settings
from scae_jax.data import Split
from scae_jax.data._dataset import sample_rows
from scae_jax.models import EmCapsules, EmCapsulesConfig, margin_loss, spread_loss, spread_margin
from scae_jax.models._classifier_losses import marks_of
from scae_jax.models._pose_decoder import decoder_target
from scae_jax.plots._images import pose_entries, reconstructions
from scae_jax.plots._routing import vote_distances
from scae_jax.tasks._base import apply
from scae_jax.tasks._classifier import ClassifierRunConfig, ClassifierTask, Config
from scae_jax.training._step import Batch, Metrics, Params, Step

_TINY = 1e-7  # Keeps the logit of a saturated activation finite.
_MARGIN_SHIFTS = {"beta_a": -3.0, "beta_u": -0.125}  # A class then needs many children to be on.
_POSE_EXAMPLES, _REDRAWN = 500, 12
_CHANGES = np.linspace(-3, 3, 7)  # Of a pose's entry, in its deviations within the class.


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmLossConfig(Settings):
    # `spread` is the paper's loss, and the others are its ablations. It ranks one class first, so
    # multi-label data takes `margin` in its place.
    kind: Literal["spread", "margin", "cross_entropy"] = "spread"
    reconstruction: NonNegative = 1.0  # The weight of the mean squared error of `model.decoder`.


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmRunConfig(ClassifierRunConfig):
    model: EmCapsulesConfig = EmCapsulesConfig()
    loss: EmLossConfig = EmLossConfig()


def _logits(activation: Array) -> Array:
    return jnp.log(activation + _TINY) - jnp.log(jnp.maximum(1 - activation, _TINY))


class CapsulesTask(ClassifierTask[Config]):
    """For a model that ends in one capsule per class."""

    def logits(self, params: Params, inputs: Array, keys: Array | None = None) -> Array:
        return _logits(self._capsules(params, inputs, keys).activation)

    def _capsules(self, params: Params, inputs: Array, keys: Array | None) -> Any:
        return apply(self.module, params, inputs)

    def scores(self, logits: Array) -> Array:
        return jax.nn.sigmoid(logits)

    def captions(self) -> dict[str, str]:
        captions = super().captions()
        kind = getattr(getattr(self.config, "loss", None), "kind", "spread")
        if kind == "spread" and not self.splits.dataset.is_multi_label:
            captions["curves"] += (
                " The spread loss asks for a margin that grows from 0.2 to 0.9 during training, "
                "so it can rise while the model improves. Judge by the accuracy."
            )
        return captions


class EmCapsulesTask(CapsulesTask[EmRunConfig]):
    config_class = EmRunConfig

    @classmethod
    def make_module(cls, config: EmRunConfig, facts: Mapping[str, Any]) -> nn.Module:
        return EmCapsules(len(facts["class_names"]), config.model, **config.image_module_options)

    def init(self, key: Array) -> Params:
        """The margin loss wants most classes off, so they start off.

        If they start half on, the quickest way down is a cost for each child. Routing then runs
        backwards: the class that no child chooses is the active one.
        """
        params = super().init(key)
        if self._has_margin_loss:
            output = params.get("output", {})
            for name in _MARGIN_SHIFTS.keys() & output.keys():
                output[name] += _MARGIN_SHIFTS[name]
        return params

    @property
    def _has_margin_loss(self) -> bool:
        kind = self.config.loss.kind
        return kind == "margin" or (kind == "spread" and self.splits.dataset.is_multi_label)

    def _capsules(self, params: Params, inputs: Array, keys: Array | None) -> Any:
        # A subclass's own module need not take keys.
        return apply(self.module, params, inputs, *([keys] if self.config.model.dropout else []))

    def example_losses(self, logits: Array, labels: Array, step: Array) -> Array:
        if self.config.loss.kind == "cross_entropy":
            return super().example_losses(logits, labels, step)
        if self._has_margin_loss:
            return margin_loss(self.scores(logits), labels)
        return spread_loss(self.scores(logits), labels, spread_margin(step / self.config.steps))

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        if not self.config.model.decoder:
            return super().loss(params, batch, step)
        inputs, keys = self._training_inputs(batch, step)
        pose, activation = self._capsules(params, inputs, keys)
        loss, metrics = self._judged(_logits(activation), batch, step)
        drawn = self._decode(params, pose, marks_of(batch["label"], activation))
        error = jnp.square(drawn - decoder_target(inputs, self.config.model.resolution)).mean()
        return loss + self.config.loss.reconstruction * error, metrics | {"squared_error": error}

    def _decode(self, params: Params, pose: Array, shown: Array) -> Any:
        shape = jax.eval_shape(self.centred, self.splits.train.images[:1]).shape[1:]
        return self.module.apply({"params": params}, pose, shown, shape, method="decode")

    def _decoder_figures(self, params: Params, scored: Split) -> Iterator[tuple[str, Figure]]:
        sample, resolution = scored.at_most(_POSE_EXAMPLES), self.config.model.resolution
        marks = self._labelling.marks(np.asarray(sample.labels), self.classes)
        pose = self.map(lambda p, x: apply(self.module, p, self.centred(x)).pose)(
            params, sample.images
        )
        decode = functools.partial(self.map(self._decode), params)
        shown = sample_rows(len(sample), _REDRAWN)
        rows = {"Input": decoder_target(self.centred(sample.images[shown]), resolution)}
        rows["Redrawn"] = decode(pose[shown], marks[shown])
        yield "reconstructions", reconstructions(jax.device_get(rows))

        row, label = np.unravel_index(marks.argmax(), marks.shape)
        varied = _varied(pose[row], pose[marks[:, label], label].std(axis=0), label)
        alone = np.arange(self.classes) == np.full((len(varied), 1), label)
        pictures = decode(varied, alone)
        yield "pose_entries", pose_entries(pictures.reshape(-1, len(_CHANGES), *pictures.shape[1:]))

    def figures(
        self, params: Params, scored: Split, predictions: np.ndarray
    ) -> Iterator[tuple[str, Figure]]:
        yield from super().figures(params, scored, predictions)
        if self.config.model.decoder:
            yield from self._decoder_figures(params, scored)
        if not isinstance(self.module, EmCapsules) or self.config.model.routing.function:
            return  # Only EM routing can explain itself.
        explain: Any = jax.jit(functools.partial(self.module.apply, method="explain"))
        explained = explain({"params": params}, self.centred(scored.images[:1]))
        votes, weights, history = jax.device_get(explained)
        distances = np.linalg.norm(votes - history.pose[:, 0, None], axis=-1)
        label = int(self._labelling.marks(np.asarray(scored.labels)[:1], self.classes).argmax())
        weights = history.assignments[:, 0] * weights[..., None]
        names = self.splits.dataset.class_names
        yield "routing", vote_distances(distances, weights, history.activation[:, 0], label, names)


def _varied(pose: np.ndarray, deviation: np.ndarray, label: np.intp) -> np.ndarray:
    """Copies of [J, n, n] poses, in which each entry of one class's takes each change in turn."""
    changes = np.diag(deviation.ravel())[:, None] * _CHANGES[:, None]
    varied = np.repeat(pose[None], deviation.size * len(_CHANGES), axis=0)
    varied[:, label] += changes.reshape(-1, *deviation.shape)
    return varied
