"""The SCAE's task, with our parts for photographs and our consistency loss."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from scae_jax.data import sample_rows
from scae_jax.extensions._consistency import UNGROUPED, Consistency, ConsistencyConfig, described
from scae_jax.extensions._resampling import shrink
from scae_jax.extensions._scae import ExtendedScae, ExtendedScaeConfig
from scae_jax.models import ScaeOutput
from scae_jax.tasks import ScaeRunConfig, ScaeTask, Step
from scae_jax.training import Batch, Devices, Metrics, Params

_HEAD = "consistency_head"  # Its place among the parameters. Only training needs it.
_AT_CHANCE = (
    "Raise steps, and turn off any field of consistency.distortion that changes an image's class, "
    "such as color or invert."
)


class ExtendedScaeRunConfig(ScaeRunConfig):
    model: ExtendedScaeConfig = ExtendedScaeConfig()
    consistency: ConsistencyConfig = ConsistencyConfig()

    @property
    def revise_every(self) -> int:
        return self.consistency.group_every if self.consistency.contrast else 0


class ExtendedScaeTask(ScaeTask[ExtendedScaeRunConfig]):
    """With its own fields at their defaults, this is the paper's task."""

    method = "The paper's SCAE, with extensions of ours that the paper does not have."
    config_class, module_class = ExtendedScaeRunConfig, ExtendedScae

    def __init__(self, config: ExtendedScaeRunConfig, source: Any, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self._is_on = bool(config.consistency.contrast)
        if self._is_on:
            self.cure_for_chance = _AT_CHANCE
        self._consistency = Consistency(config.consistency, self.clusters)
        self._describe = self.map(self._special_features)

    @property
    def examples(self) -> Mapping[str, np.ndarray]:
        rows = {"row": np.arange(len(self.splits.train), dtype=np.int32)} if self._is_on else {}
        return {**super().examples, **rows}

    def init(self, key: Array) -> Params:
        params, parts = super().init(key), self.config.model.parts
        if self._is_on:
            params[_HEAD] = self._consistency.init(key, (parts.count, parts.special_features or 6))
        return params

    def init_state(self) -> Any:
        groups = np.full(len(self.splits.train), UNGROUPED, np.int32)
        return {"groups": groups} if self._is_on else None

    def loss_of_output(
        self, output: ScaeOutput, params: Params, batch: Batch, step: Step
    ) -> tuple[Array, Metrics]:
        loss, terms = super().loss_of_output(output, params, batch, step)
        if (sigma := getattr(output.appearance, "sigma", None)) is not None:
            terms["sigma"] = sigma
        if not self._is_on:
            return loss, terms
        views = jax.vmap(self._distorted)(batch["image"], step.keys)
        other = self.apply(params, views, jax.vmap(jax.random.fold_in, (0, None))(step.keys, 3))
        groups = step.state["groups"][batch["row"]]
        extra, more = self._consistency.loss(params[_HEAD], output, other, groups, step.axis_name)
        return loss + extra, terms | more

    def diagnose(self, row: Mapping[str, float]) -> dict[str, str]:
        found = super().diagnose(row)
        if row["step"] <= self.config.revise_every < self.config.steps:
            found.pop("chance", None)  # The objects have not yet been taught any groups.
        return found

    def revise(self, params: Params, state: Any) -> Any:
        settings, train = self.config.consistency, self.splits.train
        rows = sample_rows(len(train), settings.group_examples)
        if len(rows) < 2:
            return state
        sample = train.take(rows).numbered
        features = self._describe(params, *sample)
        images = self._pixels({}, *sample) if settings.pixels else None
        regroup = self._consistency.regroup
        return {"groups": regroup(params[_HEAD], state["groups"], rows, features, images)}

    def exported(self, params: Params) -> Params:
        return {name: value for name, value in params.items() if name != _HEAD}

    def _distorted(self, image: Array, key: Array) -> Array:
        centred = self.config.data.prepare(image, None)
        centred = shrink(centred[None], self.config.model.parts.resolution)[0]
        return self.config.consistency.distortion.apply(centred, jax.random.fold_in(key, 2))

    def _special_features(self, params: Params, images: Array, indices: Array) -> Array:
        return described(self.apply(params, self.fixed_inputs(images, indices)).parts)
