"""The splits of an image task."""

import dataclasses
import os

import numpy as np

from scae_jax import data
from scae_jax._errors import InputError
from scae_jax._settings import CountOrZero
from scae_jax.data._augmentation import Augmentation

_MONITOR_EXAMPLES = 5000


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageDataConfig(Augmentation):
    name: str = "mnist"
    image_size: CountOrZero = 0  # Scales the images of a TFDS data set; 0 keeps them as they are.
    validation_size: CountOrZero = 0  # Held out of training, and then scored instead of test.


class ImageSplits:
    def __init__(self, config: ImageDataConfig, data_dir: str | os.PathLike[str] | None) -> None:
        self.dataset = data.load(config.name, data_dir, image_size=config.image_size)
        self.train, self._held_out = self.dataset.train, {"test": self.dataset.test}
        if config.validation_size >= len(self.train):
            raise InputError(
                f"data.validation_size must be below the {len(self.train)} training images."
            )
        if config.validation_size:
            self.train, self._held_out["validation"] = self.train.divide(config.validation_size)

    @property
    def facts(self) -> dict[str, object]:
        shape = list(self.train.images.shape[1:])
        return {"image_shape": shape, "num_classes": self.dataset.num_classes}

    def held_out(self, name: str | None) -> tuple[str, data.Split]:
        name = name or ("validation" if "validation" in self._held_out else "test")
        if name not in self._held_out:
            raise InputError(f"This run has no {name} split: its data.validation_size is 0.")
        return name, self._held_out[name]

    def for_monitoring(self) -> tuple[data.Split, data.Split]:
        """Training images to fit on, and validation images to score; else more training images."""
        sample = self.train.at_most(2 * _MONITOR_EXAMPLES)
        if len(sample) < 2:
            return sample, sample
        fitted, scored = (sample.take(np.arange(first, len(sample), 2)) for first in (0, 1))
        return fitted, self._held_out.get("validation", scored).at_most(_MONITOR_EXAMPLES)
