"""Trains a classifier on a backbone's features, which are computed once."""

import dataclasses
import functools
import json
import logging
from typing import Any, TypeVar

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from tqdm.auto import tqdm

from scae_jax import InputError
from scae_jax.data import DEVIATIONS, Source, Split
from scae_jax.extensions._backbones.files import read_backbone
from scae_jax.extensions._backbones.inputs import Inputs
from scae_jax.extensions._backbones.module import features
from scae_jax.tasks import ClassifierRunConfig, ClassifierTask
from scae_jax.training import Devices, ExampleMap, Params

_logger = logging.getLogger(__name__)

_CROPS = "%s sees the middle of each image. If the edges matter, set model.backbone_inputs=whole."
_BATCH_SIZE = 8
_LARGEST_SAMPLE = 10_000
_latest: dict[str, dict[str, np.ndarray]] = {}  # A sweep's runs share the features of their data.

Config = TypeVar("Config", bound=ClassifierRunConfig)


class BackboneTask(ClassifierTask[Config]):
    """With `model.backbone`, its splits hold features, and only the stored model takes images."""

    def __init__(self, config: Config, source: Any, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self._backbone: dict[str, np.ndarray] = {}
        if (model := config.model).backbone:  # type: ignore[attr-defined]
            self._use(model.backbone, model.backbone_inputs)

    def _use(self, name: str, inputs: Inputs) -> None:
        if (channels := self.splits.train.images.shape[3]) not in (1, 3):
            raise InputError(
                f"A backbone takes grey or colour, and the images have {channels} channels."
            )
        about, weights = read_backbone(name, inputs)
        if about.get("crop"):
            _logger.info(_CROPS, name)
        preparation = np.frombuffer(json.dumps(about | {"commit": ""}).encode(), np.uint8)
        arrays = *jax.tree.leaves(weights), *[preparation] * (inputs != "fixed")
        self.sources += (Source.of("backbone", *arrays),)
        run = ExampleMap(lambda p, x: features(p, about, x / 255), self.devices, _BATCH_SIZE)
        for other in _latest.keys() - {whole := " ".join(x.sha256 for x in self.sources)}:
            del _latest[other]
        known = _latest.setdefault(whole, {})

        def of(split: Split) -> np.ndarray:
            def counted(images: np.ndarray) -> Any:
                bar.update(min(len(images), len(split) - bar.n))
                return run(weights, images)

            if (key := Source.of("", split.images).sha256) not in known:
                with tqdm(desc="Features", total=len(split), leave=False, disable=None) as bar:
                    known[key] = split.map_images(counted)
            return known[key]

        sample = of(self.splits.train)[:: 1 + len(self.splits.train) // _LARGEST_SAMPLE]
        mean, deviation = (f(sample, (0, 1, 2), keepdims=True) for f in (np.mean, np.std))
        deviation += 0.1 * deviation.mean() + 1e-9  # A feature that is nearly dead stays faint.

        def standing_in(split: Split) -> Split:
            gain = 255 / DEVIATIONS / deviation
            levels = Split(of(split)).map_images(lambda x: 127.5 + (x - mean) * gain)
            return dataclasses.replace(split, images=levels, pictures=split.images)

        self.splits.change(standing_in)
        self.feeding = dataclasses.replace(type(self.feeding)(), example="features")
        self._backbone = flatten_dict(weights, sep=".") | {"mean": mean, "deviation": deviation}
        self.facts["backbone"] = about | {"shapes": {k: x.shape for k, x in self._backbone.items()}}

    @functools.cached_property
    def module(self) -> Any:
        facts = {name: x for name, x in self.facts.items() if name != "backbone"}
        return self.make_module(self.config, facts)

    def exported(self, params: Params) -> Params:
        return params | {"backbone": self._backbone} if self._backbone else params
