"""Says what was understood of a data set."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np

from scae_jax.data._config import Note
from scae_jax.data._dataset import Dataset, Split

_MOST_CLASSES, _LONGEST_NAME = 30, 40

_log = logging.getLogger(__name__)


def log_notes(notes: Iterable[Note]) -> None:
    for note in notes:
        _log.log(logging.WARNING if note.is_warning else logging.INFO, note.text)


def summarise(dataset: Dataset, splits: Mapping[str, Split]) -> str:
    """The counts of each class in each of the splits, and then the notes."""
    height, width, channels = dataset.train.images.shape[1:]
    names = dataset.class_names or range(dataset.num_classes)
    classes = f"in {len(names):,} classes" if names else "without classes"
    total = sum(map(len, splits.values()))
    unit = "image" if total == 1 and dataset.unit == "images" else dataset.unit
    lines = [f"Read {total:,} {unit} as {height}x{width}x{channels}, {classes}."]

    counts = np.array([_counts(split, len(names)) for split in splits.values()]).T
    rows = [(printable(name), *row) for name, row in zip(names, counts.tolist(), strict=True)]
    if len(rows) > _MOST_CLASSES:
        rest, sizes = counts[_MOST_CLASSES - 1 :], counts[_MOST_CLASSES - 1 :].sum(axis=1)
        title = f"{len(rest):,} more, of {sizes.min():,} to {sizes.max():,} images"
        rows[_MOST_CLASSES - 1 :] = [(title, *rest.sum(axis=0).tolist())]
    rows.append((f"all {dataset.unit}", *map(len, splits.values())))
    if "group" in dataset.train.attributes:
        rows.append(("groups", *(len(set(s.attributes["group"])) for s in splits.values())))
    margin = 2 + max(len(row[0]) for row in rows)
    lines.append(" " * margin + "".join(f"{name:>12}" for name in splits))
    lines += [f"  {name}".ljust(margin) + "".join(f"{n:12,}" for n in row) for name, *row in rows]
    return "\n".join([*lines, *map(str, dataset.notes)])


def _counts(split: Split, classes: int) -> np.ndarray:
    if split.labels is None:
        return np.zeros(classes, int)
    if split.labels.ndim == 2:
        return np.asarray(split.labels.sum(axis=0))
    return np.bincount(split.labels[split.is_labelled], minlength=classes)


def printable(name: object) -> str:
    text = str(name) if str(name).isprintable() else repr(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
