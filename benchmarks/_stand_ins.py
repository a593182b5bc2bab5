"""Data of the right shape, for measuring a config without its data set."""

from typing import Any

import numpy as np

from scae_jax.data import Dataset, Split

_SETS = {  # The shape of the training images, and the number of classes.
    "digits": ((4000, 28, 28, 1), 10),
    "mnist": ((60_000, 28, 28, 1), 10),
    "fashion_mnist": ((60_000, 28, 28, 1), 10),
    "svhn": ((73_257, 32, 32, 3), 10),
    "cifar10": ((50_000, 32, 32, 3), 10),
    "smallnorb": ((24_300, 48, 48, 2), 5),
    "custom": ((10_000, 64, 64, 3), 10),  # The largest size that is chosen unasked.
}


def stand_in(config: Any) -> Dataset | None:
    """None where only the data can tell its shape."""
    if getattr(config.data, "name", None) not in _SETS or config.data.path:
        return None
    shape, classes = _SETS[config.data.name]
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    split = Split(images, np.arange(len(images), dtype=np.int32) % classes)
    return Dataset(split, split, classes, ())
