"""Which arrays of a .npy, .npz or .mat file are the images, and what the others say of them."""

import collections
import itertools
import re
import sys
from collections.abc import Mapping

import numpy as np

from scae_jax import InputError
from scae_jax.data._config import NONE, Reading
from scae_jax.data._layouts import parse_shape
from scae_jax.data._own.columns import LABELS, Column, read_columns
from scae_jax.data._own.labels import without_voids
from scae_jax.data._own.manifest import Listing
from scae_jax.data._own.names import PICTURES, SPLITS, TRAIN, counted, plain, splits_of, take_split
from scae_jax.data._own.tables import as_text

_IMAGES = ("x", "", "arr_0", *PICTURES)
_INDICES = re.compile(r"idx|index|indices|inds?|ids|rows|mask")


def list_arrays(arrays: Mapping[str, np.ndarray], name: str, reading: Reading) -> Listing:
    splits = splits_of(key for key in arrays if take_split(key)[1] != "is")
    parts = collections.defaultdict[str, dict[str, np.ndarray]](dict)
    picks: dict[str, np.ndarray] = {}
    for key, array in arrays.items():
        rest = take_split(key)[1] if key in splits else key
        if key in splits and _INDICES.fullmatch(rest) and np.squeeze(array).ndim < 2:
            picks[splits[key]] = array
        else:
            parts[splits.get(key, "")][rest] = array
    if len(parts) > 1 and (unnamed := parts.pop("", None)):  # They train, unless others do.
        parts.setdefault(TRAIN, unnamed)
    if not parts:
        raise InputError(f"{name} holds no images.")

    order = [split for split in ("", *SPLITS) if split in parts]
    images = [parts[split].pop(_images_key(parts[split], name, reading)) for split in order]
    counts = [_count(array, reading) for array in images]
    cells = collections.defaultdict[str, list[str]](lambda: [""] * sum(counts))
    for split, count, end in zip(order, counts, itertools.accumulate(counts), strict=True):
        for key, array in parts[split].items() if reading.needs_labels else ():
            is_marks = key == "arr_1" and array.ndim == 2  # As numpy.savez(name, x, y) calls them.
            is_y = is_marks or (plain(key) == "y" and "x" not in map(plain, parts[split]))
            is_given = plain(key) == plain(take_split(reading.config.label_column)[1]) != ""
            is_usual = bool(LABELS.fullmatch(plain(key))) and plain(key) != "classes"
            is_label = is_y or is_given or is_usual
            if texts := as_cells(array, count, f"{key} in {name}", is_label, reading):
                heading = "label" if is_y or key == "labels" else key
                heading = reading.config.label_column if is_given else heading
                cells[heading][end - count : end] = texts
            else:
                reading.say(f"In {name}, {key!r} is not used in training.")
    columns = [Column(key, n + 1, texts) for n, (key, texts) in enumerate(cells.items())]
    entries = read_columns(list(map(str, range(sum(counts)))), columns, reading, name)
    given = np.repeat(order, counts).astype(object)
    given = _picked(picks, sum(counts), name) if picks and reading.needs_labels else given
    if reading.config.split_column != NONE and any(given):
        if left := list(given).count(""):
            reading.warn(f"Left out {counted(left, 'image')}, which no split of {name} has.")
        entries = [
            x._replace(split=split) for x, split in zip(entries, given, strict=True) if split
        ]
    return Listing(entries, arrays=images)


def in_memory(images: np.ndarray, labels: object, reading: Reading) -> Listing:
    count = _count(images, reading)
    cells = [] if labels is None else as_cells(np.asarray(labels), count, "labels", True, reading)
    columns = [Column("label", 1, cells)] if cells else []
    entries = read_columns(list(map(str, range(count))), columns, reading, "the data")
    return Listing(without_voids(entries, reading), arrays=[images])


def _picked(picks: Mapping[str, np.ndarray], count: int, name: str) -> np.ndarray:
    """Each image's split, by arrays of rows or of truths. Without one for it, the rest train."""
    splits = np.full(count, "" if TRAIN in picks else TRAIN, object)
    for split in (x for x in SPLITS[::-1] if x in picks):
        rows = picks[split].ravel()
        is_mask = len(rows) == count and rows.dtype.kind in "biu" and rows.max() <= 1
        if not is_mask and not (rows.dtype.kind in "iu" and ((rows >= 0) & (rows < count)).all()):
            raise InputError(f"The {split} rows of {name} must be numbers from 0 to {count - 1}.")
        splits[rows.astype(bool) if is_mask else rows] = split
    return splits


def _images_key(arrays: Mapping[str, np.ndarray], name: str, reading: Reading) -> str:
    if given := reading.config.image_column:
        found = [key for key in arrays if plain(key) in (plain(given), plain(take_split(given)[1]))]
    else:
        found = [key for key, array in arrays.items() if np.squeeze(array).ndim > 1]
        found = found or [key for key, array in arrays.items() if array.ndim > 1] or list(arrays)
        found = [key for key in found if key.lower() in _IMAGES] or found
        found = [key for key in found if not LABELS.fullmatch(plain(key)) and plain(key) != "y"]
    if len(found) == 1:
        return found[0]
    readings = [("image_column", key, f"of shape {list(x.shape)}") for key, x in arrays.items()]
    raise reading.ambiguous(f"It is not plain which array of {name} holds the images.", readings)


def _count(images: np.ndarray, reading: Reading) -> int:
    """Along the axis that the field `shape` names, or else the first."""
    given = parse_shape(reading.config.shape)
    if isinstance(given, str) and given and len(given) == images.ndim:
        return images.shape[given.index("N")] if "N" in given else 1
    return 1 if not images.ndim or images.shape == getattr(given, "sizes", None) else len(images)


def as_cells(
    array: np.ndarray, count: int, name: str, is_label: bool, reading: Reading
) -> list[str]:
    """One text for each image, as in a table. None, if the array says nothing of each."""
    flat = array.reshape(-1) if array.size == count and array.size in (*array.shape, 1) else array
    if flat.shape == (count,) and flat.dtype.kind in "buifSUO":
        if flat.dtype.hasobject and all(x is None for x in flat[:9]):
            raise InputError(f"{name} holds pickled objects. Save it again after astype(str).")
        letter, is_text = f"{flat.dtype.byteorder}u4", flat.dtype.kind == "U"
        if is_text and np.any(np.ascontiguousarray(flat).view(letter) > sys.maxunicode):
            raise InputError(f"{name} is damaged: it holds letters that Unicode lacks.")
        return list(map(as_text, flat.tolist()))
    if not is_label or reading.config.label_column == NONE:
        return []
    has_row_for_each = flat.ndim == 2 and len(flat) == count
    if has_row_for_each and flat.dtype.kind in "buif" and np.isin(flat, (0, 1)).all():
        return [str(np.flatnonzero(row).tolist()) for row in flat]
    raise InputError(
        f"{name} has the shape {list(array.shape)}, for {count:,} images. Give each one label, or "
        f"a row of 0 and 1. If the first axis does not count the images, name the axes, as in "
        f"{reading.field('shape', 'HWCN')}; or set {reading.field('label_column', NONE)}."
    )
