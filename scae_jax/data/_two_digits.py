"""Two overlapping MNIST digits in each image, made as Sabour et al. (2017) describe."""

import dataclasses
from pathlib import Path

import numpy as np

from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._idx import load_idx

_SHIFT = 4
_TRAINING_COPIES = 2


def load_two_digits(name: str, folder: Path) -> Dataset:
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
