"""smallNORB: its binary matrix files, and the familiar views of the matrix capsules paper."""

import dataclasses
from pathlib import Path

import numpy as np

from scae_jax import InputError
from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._files import Contents, damaged, obtain
from scae_jax.data._records import array_after_header, labelled_split

_MAGIC = {"u1": 0x1E3D4C55, "<i4": 0x1E3D4C54}
_CLASSES = 5
_SIDE = 48
_OFFICIAL_SIDE = 96


def load_smallnorb(name: str, folder: Path) -> Dataset:
    """Stereo pairs as two channels, scaled down to 48x48 as in the capsules paper."""
    splits, sources = [], []
    files = obtain(name, folder)
    for pictures, categories, info in (files[:3], files[3:]):
        pairs = _parse(pictures, "u1", rank=4)
        splits.append(_make_split(pairs, categories, info))
        source = pictures.source_if(pairs.shape[2:] == (_OFFICIAL_SIDE, _OFFICIAL_SIDE))
        sources += [source, categories.source, info.source]
    return Dataset(splits[0], splits[1], _CLASSES, tuple(sources))


def _make_split(pairs: np.ndarray, categories: Contents, info: Contents) -> Split:
    images = np.moveaxis(_shrink(pairs), 1, -1)
    split = labelled_split(images, _parse(categories, "<i4", rank=1), _CLASSES, categories)
    table = _parse(info, "<i4", rank=2)
    if table.shape != (len(images), 4):
        raise damaged(info.path, f"has a table of {table.shape} for {len(images):,} images")
    instance, elevation, azimuth, lighting = table.T
    attributes = {
        "instance": instance,
        "elevation": 30 + 5 * elevation,  # Degrees, like the azimuth.
        "azimuth": 10 * azimuth,
        "lighting": lighting,
    }
    return dataclasses.replace(split, attributes=attributes)


def _shrink(pairs: np.ndarray) -> np.ndarray:
    """Averages blocks of pixels, if the sides are a multiple of 48."""
    factor, rest = divmod(pairs.shape[2], _SIDE)
    if factor < 2 or rest or pairs.shape[2] != pairs.shape[3]:
        return pairs
    total = np.full((*pairs.shape[:2], _SIDE, _SIDE), factor**2 // 2, np.uint16)
    for row, column in np.ndindex(factor, factor):
        total += pairs[:, :, row::factor, column::factor]
    return (total // factor**2).astype(np.uint8)


def _parse(file: Contents, dtype: str, rank: int) -> np.ndarray:
    words = 2 + max(3, rank)
    if len(file.data) < 4 * words:
        raise damaged(file.path, "is truncated within its header")
    magic, stored_rank, *sizes = np.frombuffer(file.data, "<i4", words).tolist()
    if (magic, stored_rank) != (_MAGIC[dtype], rank):
        raise damaged(file.path, "is not the kind of smallNORB file that its name says")
    return array_after_header(file, 4 * words, sizes[:rank], dtype)


def is_familiar(split: Split, viewpoints: str) -> np.ndarray:
    """Which examples have the azimuths 300 to 40 degrees, or the three lowest elevations."""
    if viewpoints not in split.attributes:
        raise InputError(f"data.viewpoints={viewpoints!r} needs smallNORB. Set it to 'all'.")
    degrees = split.attributes[viewpoints]
    return (degrees <= 40) | (degrees >= 300)
