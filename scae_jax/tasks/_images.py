"""The splits of an image task."""

import dataclasses
from collections.abc import Callable
from typing import Annotated

import numpy as np

from scae_jax import InputError, data
from scae_jax.data._augmentation import Augmentation
from scae_jax.data._config import CustomDataConfig
from scae_jax.data._fitting import preparation_of_levels
from scae_jax.data._holding_out import copies_in, hold_out, hold_out_groups
from scae_jax.data._named import load_named
from scae_jax.data._own import load_own
from scae_jax.data._patches import divide_apart, overlap
from scae_jax.data._summary import summarise
from scae_jax.settings import Between, CountOrZero
from scae_jax.tasks._base import DataSource, Group
from scae_jax.tasks._labelling import labels_per_image

_MONITOR_EXAMPLES, _MOST_FOR_CURVES = 5000, 1000
_MOST_GROUPS, _MEMBERS = 50, 8


class ImageDataConfig(CustomDataConfig, Augmentation):
    name: str = "mnist"  # A standard data set, or "custom" for `path`.
    # So many images are held out of training, and scored in place of the test set.
    validation_size: CountOrZero = 0
    # Without those, this share of each class, or 1,000 images, is held out for the curves alone.
    curve_share: Annotated[float, Between(0, 0.5)] = 0.0


def load_images(config: ImageDataConfig, source: DataSource) -> data.Dataset:
    if isinstance(source, data.Dataset):
        return source
    if config.path or config.manifest:
        return load_own(config)
    if config.name == "custom":
        raise InputError("Say where the images are, with --config.data.path=PATH.")
    return load_named(config.name, source, config)


def divide(config: ImageDataConfig, dataset: data.Dataset) -> dict[str, data.Split]:
    """The splits that a run has, by name."""
    train, validation = dataset.train, dataset.validation
    is_apart = "place" in train.attributes and config.scene_split == "apart"
    if validation is None and config.validation_size:
        if config.validation_size >= len(train):
            raise InputError(
                f"data.validation_size must be below the {len(train)} training images."
            )
        size = config.validation_size
        train, validation = _apart(train, size / len(train)) if is_apart else train.divide(size)
    test = None if dataset.test is dataset.train else dataset.test
    curve = None
    if validation is None and config.curve_share and train.labels is not None:
        share = min(config.curve_share, _MOST_FOR_CURVES / len(train))
        train, curve = _apart(train, share) if is_apart else _for_curves(train, share)
    splits = {"train": train, "curve": curve, "validation": validation, "test": test}
    return {name: split for name, split in splits.items() if split is not None}


def _apart(train: data.Split, share: float) -> tuple[data.Split, data.Split]:
    places, side = train.attributes["place"], train.images.shape[1]
    is_train, held = divide_apart(places, np.asarray(train.labels), share, side)
    if not held.any():
        raise InputError(
            "No patch that is held out of training is clear of the rest. Change "
            "data.validation_size or data.curve_share, or set data.scene_split=pixels."
        )
    return train.take(is_train), train.take(held)


def _for_curves(train: data.Split, share: float) -> tuple[data.Split, data.Split | None]:
    if "window" in train.attributes:
        rest, curve = train.divide_windows(share)
        return rest, curve or None
    labels, groups = np.asarray(train.labels), train.groups()
    if groups is None and train.is_labelled.all():
        held = hold_out(labels, share)
    else:
        groups = np.arange(len(train)) if groups is None else groups
        held = hold_out_groups(groups, labels, share, train.is_labelled)
    return (train.take(~held), train.take(held)) if held.any() else (train, None)


def describe(config: ImageDataConfig, dataset: data.Dataset) -> str:
    """What was understood of the data, and how a run uses it."""
    splits = divide(config, dataset)
    lines = [summarise(dataset, splits)]
    for name in ("validation", "test") if dataset.manifest else ():
        found = leaks(splits["train"], splits[name], name, dataset.unit) if name in splits else []
        lines += [f"Warning: {line}" for line in found]
    if dataset.validation is not None:
        unused = " data.validation_size is not used." * bool(config.validation_size)
        lines.append(f"Scores are on validation, until you run evaluate --split=test.{unused}")
    if dataset.is_multi_label:
        lines.append(
            "A classifier learns multi-label data, but clusters are not scored against it."
        )
    if config.canvas and dataset.train.images.shape[1:3] != (config.canvas, config.canvas):
        lines.append(
            f"Images are padded or cropped to {config.canvas}x{config.canvas} (data.canvas)."
        )
    return "\n".join(lines)


def leaks(train: data.Split, scored: data.Split, name: str, unit: str) -> list[str]:
    """In words, what training has seen of the scored images."""
    seen = {"an exact copy": copies_in([train.images, scored.images])[len(train) :] < len(train)}
    if "group" in scored.attributes:
        trained = set(train.attributes["group"]) - {""}
        groups = scored.attributes["group"]
        seen["another of their group"] = np.array([group in trained for group in groups])
    for key, piece, axis in ("place", "patch", 1), ("window", "window", 2):
        if key in scored.attributes:
            places = scored.attributes[key], train.attributes[key]
            seen[f"a {piece} that overlaps theirs"] = overlap(*places, scored.images.shape[axis])
    return [
        f"The split LEAKS, which flatters the score: {rows.sum():,} of the {len(scored):,} {name} "
        f"{unit} have {what} among the training {unit}."
        for what, rows in seen.items()
        if rows.any()
    ]


class ImageSplits:
    def __init__(
        self, config: ImageDataConfig, source: DataSource, *, several_labels: bool = False
    ) -> None:
        """Multi-label data loses its labels, unless `several_labels`."""
        dataset = load_images(config, source)
        splits, whole = divide(config, dataset), dataset.train
        if dataset.is_multi_label and not several_labels:
            splits = {name: dataclasses.replace(x, labels=None) for name, x in splits.items()}
            whole = dataclasses.replace(whole, labels=None)
            dataset = dataclasses.replace(dataset, num_classes=0, class_names=())
        self.dataset, self.train = dataset, splits["train"]
        self.class_names = list(dataset.class_names or range(dataset.num_classes))
        self._held_out = {"test": splits["test"]} if "test" in splits else {"train": whole}
        if "validation" in splits:
            self._held_out["validation"] = splits["validation"]
        self._held_out = {name: split.labelled() for name, split in self._held_out.items()}
        self.watched = splits.get("validation", splits.get("curve"))  # For the curves.

    @property
    def facts(self) -> dict[str, object]:
        marks = np.asarray(self.train.labels)
        preparation = self.dataset.preparation or preparation_of_levels(self.train.images)
        facts: dict[str, object] = {
            "image_shape": list(self.train.images.shape[1:]),
            "class_names": self.class_names,
            "preparation": dataclasses.asdict(preparation),
        }
        if marks.ndim == 2:
            facts["labels_per_image"] = labels_per_image(marks[self.train.is_labelled])
        return facts

    def change(self, change: Callable[[data.Split], data.Split]) -> None:
        self.train = change(self.train)
        self._held_out = {name: change(split) for name, split in self._held_out.items()}
        self.watched = None if self.watched is None else change(self.watched.labelled())

    def leaks(self, name: str, scored: data.Split) -> list[str]:
        return [] if name == "train" else leaks(self.train, scored, name, self.dataset.unit)

    def held_out(self, name: str | None) -> tuple[str, data.Split]:
        """By default validation, else test, else the training images under their own name."""
        name = name or list(self._held_out)[-1]
        if name not in self._held_out:
            raise InputError(f"This run has no {name} split, only {' and '.join(self._held_out)}.")
        return name, self._held_out[name]

    def for_monitoring(self) -> tuple[data.Split, data.Split]:
        """Training images to fit on, and held-out images to score; else more training images."""
        sample = self.train.at_most(2 * _MONITOR_EXAMPLES)
        if len(sample) < 2:
            return sample, sample
        fitted, scored = (sample.take(np.arange(first, len(sample), 2)) for first in (0, 1))
        return fitted, (self.watched or scored).labelled().at_most(_MONITOR_EXAMPLES)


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
