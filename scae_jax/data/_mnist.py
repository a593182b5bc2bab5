"""MNIST and Fashion-MNIST from their IDX files, and the two sets that are made of MNIST."""

import io
from pathlib import Path

import numpy as np

from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._files import Contents, damaged, read

_IDX_OF_BYTES = 0x800
_SHIPPED_TEST_SIZE = 1000
_SHIFT, _TRAINING_COPIES = 4, 2  # Of overlapping digits.


def read_idx(images: Contents, labels: Contents) -> Split:
    return labels.as_split(_parse(images, rank=3)[..., None], _parse(labels, rank=1), 10)


def _parse(file: Contents, rank: int) -> np.ndarray:
    magic, *shape = file.header(">u4", 1 + rank)
    if magic != _IDX_OF_BYTES + rank:
        raise damaged(file.path, f"is not an IDX file of {'images' if rank == 3 else 'labels'}")
    return file.array_after(4 + 4 * rank, shape, "u1")


def load_digits() -> Dataset:
    """5,000 digits that ship in the package. `digits.md` has their credit and terms."""
    file = read(Path(__file__).with_name("digits.npz"))
    with np.load(io.BytesIO(file.data)) as arrays:
        digits = Split(arrays["images"][..., None], arrays["labels"].astype(np.int32))
    return Dataset(*digits.divide(_SHIPPED_TEST_SIZE), 10, (file.source,))


def two_digits(mnist: Dataset) -> Dataset:
    """Two overlapping digits in each image, made as Sabour et al. (2017) describe."""
    train, test = overlap(mnist.train, _TRAINING_COPIES, seed=0), overlap(mnist.test, 1, seed=1)
    return Dataset(train, test, 10, mnist.sources)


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
