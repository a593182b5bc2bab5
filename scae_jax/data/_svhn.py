"""The MATLAB files of cropped SVHN digits."""

import io
from pathlib import Path

import numpy as np
import scipy

from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._files import Contents, damaged, obtain
from scae_jax.data._records import labelled_split


def load_svhn(name: str, folder: Path) -> Dataset:
    train, test = obtain(name, folder)
    return Dataset(_parse(train), _parse(test), 10, (train.source, test.source))


def _parse(file: Contents) -> Split:
    try:
        arrays = scipy.io.loadmat(io.BytesIO(file.data))
    except Exception:  # SciPy raises whatever the point of damage leads to.
        raise damaged(file.path, "is truncated, or is not a MATLAB 5 file") from None
    images, labels = arrays.get("X"), arrays.get("y")
    if images is None or labels is None or images.ndim != 4 or images.dtype != np.uint8:
        raise damaged(file.path, "is truncated, or lacks X (uint8, 32x32x3xN) and y")
    labels = labels.ravel()
    return labelled_split(np.moveaxis(images, 3, 0), np.where(labels == 10, 0, labels), 10, file)
