"""smallNORB: its binary matrix files, and the familiar views of the matrix capsules paper."""

import dataclasses

import numpy as np

from scae_jax import InputError
from scae_jax.data._dataset import Split
from scae_jax.data._files import Contents, damaged

_MAGIC = {"u1": 0x1E3D4C55, "<i4": 0x1E3D4C54}
NORB_CLASSES = 5
_SIDE = 48


def read_smallnorb(pictures: Contents, categories: Contents, info: Contents) -> Split:
    """Stereo pairs as two channels, scaled down to 48x48 as in the capsules paper."""
    images = np.moveaxis(_shrink(_parse(pictures, "u1", rank=4)), 1, -1)
    split = categories.as_split(images, _parse(categories, "<i4", rank=1), NORB_CLASSES)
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
    magic, stored_rank, *sizes = file.header("<i4", words)
    if (magic, stored_rank) != (_MAGIC[dtype], rank):
        raise damaged(file.path, "is not the kind of smallNORB file that its name says")
    return file.array_after(4 * words, sizes[:rank], dtype)


def is_familiar(split: Split, viewpoints: str) -> np.ndarray:
    """Which examples have the azimuths 300 to 40 degrees, or the three lowest elevations."""
    if viewpoints not in split.attributes:
        raise InputError(f"data.viewpoints={viewpoints!r} needs smallNORB. Set it to 'all'.")
    degrees = split.attributes[viewpoints]
    return (degrees <= 40) | (degrees >= 300)
