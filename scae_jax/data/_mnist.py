"""MNIST and Fashion-MNIST from their IDX files, and the two sets that are made of MNIST."""

import dataclasses
import io
from pathlib import Path

import numpy as np

from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._files import Contents, damaged, obtain, read
from scae_jax.data._records import array_after_header, labelled_split

_SHIPPED_TEST_SIZE = 1000
_SHIFT, _TRAINING_COPIES = 4, 2  # Of overlapping digits.


def load_idx(name: str, folder: Path) -> Dataset:
    files = obtain(name, folder)
    train, test = (
        labelled_split(_parse(images, rank=3)[..., None], _parse(labels, rank=1), 10, labels)
        for images, labels in (files[:2], files[2:])
    )
    return Dataset(train, test, 10, tuple(file.source for file in files))


def _parse(file: Contents, rank: int) -> np.ndarray:
    header_bytes = 4 + 4 * rank
    if len(file.data) < header_bytes:
        raise damaged(file.path, "is truncated within its header")
    if file.data[:4] != bytes([0, 0, 8, rank]):
        raise damaged(file.path, f"is not an IDX file of {'images' if rank == 3 else 'labels'}")
    shape = np.frombuffer(file.data, ">u4", rank, offset=4).tolist()
    return array_after_header(file, header_bytes, shape, "u1")


def load_digits() -> Dataset:
    """5,000 digits that ship in the package. `digits.md` has their credit and terms."""
    file = read(Path(__file__).with_name("digits.npz"))
    with np.load(io.BytesIO(file.data)) as arrays:
        digits = Split(arrays["images"][..., None], arrays["labels"].astype(np.int32))
    return Dataset(*digits.divide(_SHIPPED_TEST_SIZE), 10, (file.source,))


def load_two_digits(name: str, folder: Path) -> Dataset:
    """Two overlapping digits in each image, made as Sabour et al. (2017) describe."""
    mnist = load_idx("mnist", folder.with_name("mnist"))
    train, test = overlap(mnist.train, _TRAINING_COPIES, seed=0), overlap(mnist.test, 1, seed=1)
    return dataclasses.replace(mnist, train=train, test=test)


def overlap(digits: Split, copies: int, seed: int) -> Split:
    """Each digit with one of another class. Both move by up to 4 pixels, and their ink adds up."""
    random, labels = np.random.RandomState(seed), np.asarray(digits.labels)
    first = np.tile(np.arange(len(digits)), copies)
    second = np.empty_like(first)
    for label in np.unique(labels):
        own = labels[first] == label
        second[own] = random.choice(np.flatnonzero(labels != label), own.sum())

    _, height, width, _ = digits.images.shape
    images = np.zeros((len(first), height + 2 * _SHIFT, width + 2 * _SHIFT, 1), np.uint8)
    for rows in first, second:
        corners = random.randint(2 * _SHIFT + 1, size=(len(rows), 2))
        for image, row, (top, left) in zip(images, rows, corners, strict=True):
            window = image[top : top + height, left : left + width]
            window += np.minimum(digits.images[row], 255 - window)
    marks = np.eye(10, dtype=bool)
    return Split(images, marks[labels[first]] | marks[labels[second]])
