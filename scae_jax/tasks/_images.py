"""The splits of an image task."""

import dataclasses

import numpy as np

from scae_jax import data
from scae_jax._errors import InputError
from scae_jax._settings import CountOrZero
from scae_jax.data._augmentation import Augmentation
from scae_jax.data._custom import CustomDataConfig, load_custom
from scae_jax.data._custom.collection import has_background
from scae_jax.tasks._base import DataSource, Group

_MONITOR_EXAMPLES = 5000
_MOST_GROUPS, _MEMBERS = 50, 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageDataConfig(CustomDataConfig, Augmentation):
    name: str = "mnist"
    validation_size: CountOrZero = 0  # Held out of training, and then scored instead of test.


def _load(config: ImageDataConfig, source: DataSource) -> data.Dataset:
    if isinstance(source, data.Dataset):
        return source
    if config.path:
        return load_custom(config)
    if config.name == "custom":
        raise InputError("Say where the images are, with --config.data.path=PATH.")
    if config.labels or config.channels or config.invert == "yes":
        raise InputError("data.labels, data.channels and data.invert go with data.path.")
    return data.load(config.name, source, image_size=config.image_size)


class ImageSplits:
    def __init__(self, config: ImageDataConfig, source: DataSource) -> None:
        self.dataset = dataset = _load(config, source)
        self.class_names = list(dataset.class_names or range(dataset.num_classes))
        self.train = dataset.train
        self._held_out = {"train" if dataset.test is dataset.train else "test": dataset.test}
        if config.validation_size >= len(self.train):
            raise InputError(
                f"data.validation_size must be below the {len(self.train)} training images."
            )
        if config.validation_size:
            self.train, self._held_out["validation"] = self.train.divide(config.validation_size)

    @property
    def facts(self) -> dict[str, object]:
        return {
            "image_shape": list(self.train.images.shape[1:]),
            "class_names": self.class_names,
            "inverted": self.dataset.inverted,
            "dark_background": has_background(self.train.images, "dark"),
        }

    def held_out(self, name: str | None) -> tuple[str, data.Split]:
        """By default validation, else test, else the training images under their own name."""
        name = name or list(self._held_out)[-1]
        if name not in self._held_out:
            raise InputError(f"This run has no {name} split, only {' and '.join(self._held_out)}.")
        return name, self._held_out[name]

    def for_monitoring(self) -> tuple[data.Split, data.Split]:
        """Training images to fit on, and validation images to score; else more training images."""
        sample = self.train.at_most(2 * _MONITOR_EXAMPLES)
        if len(sample) < 2:
            return sample, sample
        fitted, scored = (sample.take(np.arange(first, len(sample), 2)) for first in (0, 1))
        return fitted, self._held_out.get("validation", scored).at_most(_MONITOR_EXAMPLES)


def groups_of(
    split: data.Split, titles: list[str], predictions: np.ndarray, confidence: np.ndarray
) -> list[Group]:
    """The most and the least confident members of each cluster or class."""
    groups = []
    for index, title in enumerate(titles[:_MOST_GROUPS]):
        members = np.flatnonzero(predictions == index)
        members = members[np.argsort(-confidence[members], kind="stable")]
        sure = min(_MEMBERS, (len(members) + 1) // 2)
        ends = members[:sure], members[sure:][::-1][:_MEMBERS]
        groups.append(Group(title, len(members), *map(split.take, ends)))
    return groups
