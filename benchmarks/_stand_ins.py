"""Data of the right shape, for measuring a config without its data set."""

from typing import Any

import numpy as np

from scae_jax.data import Dataset, Split
from scae_jax.data._lazy import Lazy

_SETS = {  # The shape of the training images, and the number of classes.
    "digits": ((4000, 28, 28, 1), 10),
    "mnist": ((60_000, 28, 28, 1), 10),
    "fashion_mnist": ((60_000, 28, 28, 1), 10),
    "svhn": ((73_257, 32, 32, 3), 10),
    "cifar10": ((50_000, 32, 32, 3), 10),
    "smallnorb": ((24_300, 48, 48, 2), 5),
    "custom": ((10_000, 64, 64, 3), 10),  # The largest size that is chosen unasked.
}
_OTHER_EXAMPLES = {
    "signal": ((2000, 1, 1024, 1), 10),
    "bands": ((1000, 9, 9, 200), 16),
    "features": ((2000, 7, 7, 512), 10),
}
_IMAGENET = 1_281_167, 1000


def stand_in(config: Any) -> Dataset | None:
    """None where only the data can tell its shape."""
    if getattr(config.data, "name", None) not in _SETS or config.data.path:
        return None
    shape, classes = _SETS[config.data.name]
    shape, classes = _OTHER_EXAMPLES.get(config.data.example, (shape, classes))

    def noise(shape: tuple[int, ...]) -> np.ndarray:
        return np.random.default_rng(0).integers(0, 256, shape, np.uint8)

    images: Any
    if config.data.stream:
        keys, classes = np.arange(_IMAGENET[0]), _IMAGENET[1]
        one = config.data.image_size, config.data.image_size, 3
        images = Lazy(lambda x: noise((len(x), *one)), keys, keys, one, np.dtype(np.uint8))
    else:
        images = noise(shape)
    split = Split(images, np.arange(len(images), dtype=np.int32) % classes)
    return Dataset(split, split, classes, ())
