"""Data sets as arrays."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._config import Note
from scae_jax.data._holding_out import copies_in, hold_out_groups, joined
from scae_jax.data._lazy import Lazy
from scae_jax.data._levels import marked
from scae_jax.data._preparation import Preparation
from scae_jax.data._ranges import BYTES
from scae_jax.data._windows import Windows, hold_out_windows

_UNITS = {"image": "images", "signal": "signals", "bands": "patches", "features": "examples"}


@dataclasses.dataclass(frozen=True)
class Source:
    """A file that a data set was read from."""

    name: str
    sha256: str  # Of its contents, after any gunzipping.
    official: bool | None  # None where there is no published checksum to compare with.

    @classmethod
    def of(cls, name: str, *arrays: np.ndarray) -> Self:
        return cls(name, _storage.sha256(*arrays), None)


@dataclasses.dataclass(frozen=True)
class Split:
    # [N, H, W, C] in 0..255: bytes, or float32 where those would lose levels. Streamed images and a
    # scene's patches are made when they are indexed.
    images: np.ndarray
    # [N] int32, with -1 for none; or [N, classes] bool, if multi-label.
    labels: np.ndarray | None = None
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # Each [N].
    pictures: np.ndarray | None = None  # What the images were, if features stand in their place.
    is_negative: bool = False  # Whether the user's files hold the negatives of these.

    def __len__(self) -> int:
        return len(self.images)

    def take(self, selection: np.ndarray) -> Self:
        rows = np.arange(len(self))[selection]

        def taken(every: Any) -> Any:
            return every.subset(rows) if isinstance(every, Lazy) else _storage.take(every, rows)

        return dataclasses.replace(
            self,
            images=marked(taken(self.images), getattr(self.images, "preparation", None)),
            labels=None if self.labels is None else self.labels[selection],
            pictures=None if self.pictures is None else taken(self.pictures),
            attributes={name: values[selection] for name, values in self.attributes.items()},
        )

    @property
    def shown(self) -> np.ndarray:
        """The images as their user knows them, in 0..255."""
        images = self.images if self.pictures is None else self.pictures
        if not self.is_negative:
            return images
        if isinstance(images, Lazy):
            return dataclasses.replace(images, read=lambda keys: 255 - images.read(keys))
        return _storage.take(images, np.arange(len(self)), lambda levels: 255 - levels)

    @property
    def numbered(self) -> tuple[np.ndarray, np.ndarray]:
        """The images, and the indices from which each one's fixed randomness is drawn."""
        return self.images, np.arange(len(self), dtype=np.int32)

    def map_images(self, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`convert(images)`, a few megabytes at a time. A large result lies in a temporary file."""
        return _storage.take(self.images, np.arange(len(self)), convert)

    @property
    def is_labelled(self) -> np.ndarray:
        if self.labels is None or self.labels.ndim == 2:
            return self.attributes.get("is_labelled", np.full(len(self), self.labels is not None))
        return self.labels >= 0

    def labelled(self) -> Self:
        """Without the images that lack a label, if any has one."""
        known = self.is_labelled
        return self.take(known) if known.any() and not known.all() else self

    def groups(self) -> np.ndarray | None:
        """A number that is equal for images which no split may part: copies, and given groups."""
        return joined(self.attributes.get("group"), copies_in([self.images]))

    def divide(self, count: int) -> tuple[Self, Self]:
        """All but `count` examples, and those. They are chosen at random, always the same.

        Where examples are views of a few physical objects, whole objects are taken first.
        Groups and copies are never parted, so with them the count is only near.
        """
        if "window" in self.attributes:
            rest, held_out = self.divide_windows(count / len(self))
            if not len(held_out):
                raise InputError("No window is clear of the rest, to hold out for validation.")
            return rest, held_out
        groups = None if "instance" in self.attributes else self.groups()
        known = self.is_labelled | (self.labels is None)
        if groups is not None or not known.all():
            groups = np.arange(len(self)) if groups is None else groups
            held = hold_out_groups(groups, self.labels, count / known.sum(), known)
            if not held.any():
                raise InputError("There are too few groups to hold any out for validation.")
            return self.take(~held), self.take(held)
        # RandomState, because NumPy promises that its streams never change.
        order = np.random.RandomState(0).permutation(len(self))
        if "instance" in self.attributes:
            order = order[np.argsort(self.attributes["instance"][order], kind="stable")]
        return self.take(np.sort(order[count:])), self.take(np.sort(order[:count]))

    def divide_windows(self, share: float) -> tuple[Self, Self]:
        """Two parts that share no samples, of signals that overlap."""
        labels = np.zeros(len(self), int) if self.labels is None else self.labels
        known, groups = self.is_labelled | (self.labels is None), self.attributes.get("group")
        windows = Windows(self.attributes["window"], self.images.shape[2])
        sides = hold_out_windows(windows, groups, labels, share, known, 2 * share)
        return self.take(sides[0]), self.take(sides[1])

    def at_most(self, count: int) -> Self:
        """A fixed random sample; everything if `count` is 0."""
        return self.take(sample_rows(len(self), count)) if 0 < count < len(self) else self


def sample_rows(size: int, count: int) -> np.ndarray:
    """The first `count` of a fixed random order of `size` rows, which `Split.at_most` takes.

    >>> sample_rows(10, 3).tolist()
    [2, 9, 6]
    """
    return np.random.RandomState(1).permutation(size)[:count]


@dataclasses.dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split  # The very same as `train` if nothing is held out.
    num_classes: int  # 0 without labels.
    sources: tuple[Source, ...]
    class_names: tuple[int | str, ...] = ()  # Where they are not 0, 1, ...
    validation: Split | None = None  # Only if the data names one, beside its test set.
    notes: tuple[Note, ...] = ()
    preparation: Preparation | None = None  # None for images that were stored as they are here.
    # For a user's data, the columns "file" or "row", "label", "split" and "group".
    manifest: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)

    @property
    def value_range(self) -> tuple[float, float]:
        """The stored values that became 0 and 255; of all channels, the lowest and the highest."""
        if self.preparation is None:
            return BYTES
        ranges = self.preparation.scaling or [self.preparation.units or BYTES]
        return min(x.black for x in ranges), max(x.white for x in ranges)

    @property
    def unit(self) -> str:
        """What its examples are called."""
        return _UNITS[self.preparation.example if self.preparation else "image"]

    @property
    def is_multi_label(self) -> bool:
        return self.train.labels is not None and self.train.labels.ndim == 2

    def map_splits(self, change: Callable[[Split], Split]) -> Self:
        train = change(self.train)
        test = train if self.test is self.train else change(self.test)
        validation = None if self.validation is None else change(self.validation)
        return dataclasses.replace(self, train=train, test=test, validation=validation)
