"""The task of matrix capsules, with our stem and a decoder."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax import InputError
from scae_jax.data import PhotoAugmentation, Split, sample_rows
from scae_jax.extensions._backbones.inputs import SIDE
from scae_jax.extensions._backbones.module import Backbone
from scae_jax.extensions._backbones.task import BackboneTask
from scae_jax.extensions._em_capsules import ExtendedEmCapsules, ExtendedEmConfig
from scae_jax.extensions._pose_decoder import decoder_target
from scae_jax.settings import NonNegative
from scae_jax.tasks import EmCapsulesTask, EmLossConfig, EmRunConfig, Figures, Step
from scae_jax.training import Batch, Metrics, Params

_POSE_EXAMPLES, _REDRAWN = 500, 12
_KEPT_FOR_BACKBONE = 384  # A photograph's shorter side is then about the 256 that most ask for.
_CHANGES = np.linspace(-3, 3, 7)  # Of a pose's entry, in its deviations within the class.


class ExtendedEmLossConfig(EmLossConfig):
    reconstruction: NonNegative = 1.0  # The weight of the mean squared error of `model.decoder`.


class ExtendedEmRunConfig(EmRunConfig):
    model: ExtendedEmConfig = ExtendedEmConfig()
    loss: ExtendedEmLossConfig = ExtendedEmLossConfig()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.model.backbone:
            return
        if self.data.example != "image":
            raise InputError("model.backbone takes images. Set it in configs/em_custom.py.")
        if self.model.decoder or self.model.stem or self.evaluation.affine:
            raise InputError(
                "model.backbone goes with none of model.decoder, model.stem and evaluation.affine."
            )
        is_fixed = self.model.backbone_inputs == "fixed"
        side = SIDE if is_fixed else max(self.data.longest_side, _KEPT_FOR_BACKBONE)
        plain: dict[str, Any] = vars(PhotoAugmentation()) | {"longest_side": side}
        no_layers: dict[str, Any] = {"stem_kind": "none", "extra_convolutions": 0, "conv_types": ()}
        no_filters: dict[str, Any] = {"resolution": 0, "local_contrast": 0.0, "tones": False}
        model = dataclasses.replace(self.model, **no_layers | no_filters)
        object.__setattr__(self, "data", dataclasses.replace(self.data, **plain))
        object.__setattr__(self, "model", model)

    def capsule_options(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        own = {"backbone": Backbone(json.dumps(facts["backbone"]))} if "backbone" in facts else {}
        return super().capsule_options(facts) | own


class ExtendedEmTask(BackboneTask[ExtendedEmRunConfig], EmCapsulesTask[ExtendedEmRunConfig]):
    """With its own fields at their defaults, this is the paper's task."""

    method = "Matrix capsules, with extensions of ours that the paper does not have."
    config_class, module_class = ExtendedEmRunConfig, ExtendedEmCapsules

    def capsules(self, params: Params, inputs: Array, keys: Array | None) -> Any:
        # A subclass's own module need not take keys.
        given = [keys] if self.config.model.dropout else []
        return self.module.apply({"params": params}, inputs, *given)

    def loss(self, params: Params, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        if not self.config.model.decoder:
            return super().loss(params, batch, step)
        inputs, keys = self.training_inputs(batch, step)
        found = self.capsules(params, inputs, keys)
        loss, metrics = self.judged(found.logits, batch, step)
        drawn = self._decode(params, found.pose, self.labelling.marks(batch["label"], self.classes))
        error = jnp.square(drawn - decoder_target(inputs, self.config.model.resolution)).mean()
        return loss + self.config.loss.reconstruction * error, metrics | {"squared_error": error}

    def _decode(self, params: Params, pose: Array, shown: Array) -> Any:
        shape = jax.eval_shape(self.centred, self.splits.train.images[:1]).shape[1:]
        return self.module.apply({"params": params}, pose, shown, shape, method="decode")

    def figures(self, params: Params, scored: Split, predictions: np.ndarray) -> Figures:
        from scae_jax.plots import pose_entries, reconstructions  # Predicting needs none.

        yield from super().figures(params, scored, predictions)
        if not self.config.model.decoder:
            return
        sample, resolution = scored.at_most(_POSE_EXAMPLES), self.config.model.resolution
        marks = self.labelling.marks(np.asarray(sample.labels), self.classes)
        poses_of = self.map(lambda p, x: self.capsules(p, self.centred(x), None).pose)
        pose = poses_of(params, sample.images)
        decode = functools.partial(self.map(self._decode), params)
        shown = sample_rows(len(sample), _REDRAWN)
        rows: dict[str, Any] = {"Input": sample.take(shown).shown / 255}
        rows["To draw"] = decoder_target(self.centred(sample.images[shown]), resolution)
        rows["Redrawn"] = decode(pose[shown], marks[shown])
        yield "reconstructions", reconstructions(jax.device_get(rows))

        row, label = np.unravel_index(marks.argmax(), marks.shape)
        varied = _varied(pose[row], pose[marks[:, label], label].std(axis=0), label)
        alone = np.arange(self.classes) == np.full((len(varied), 1), label)
        pictures = decode(varied, alone)
        yield "pose_entries", pose_entries(pictures.reshape(-1, len(_CHANGES), *pictures.shape[1:]))


def _varied(pose: np.ndarray, deviation: np.ndarray, label: np.intp) -> np.ndarray:
    """Copies of [J, n, n] poses, in which each entry of one class's takes each change in turn."""
    changes = np.diag(deviation.ravel())[:, None] * _CHANGES[:, None]
    varied = np.repeat(pose[None], deviation.size * len(_CHANGES), axis=0)
    varied[:, label] += changes.reshape(-1, *deviation.shape)
    return varied
