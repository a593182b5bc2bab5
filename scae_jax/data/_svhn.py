"""The MATLAB files of cropped SVHN digits."""

import io

import numpy as np
import scipy

from scae_jax.data._dataset import Split
from scae_jax.data._files import Contents, damaged


def read_svhn(file: Contents) -> Split:
    try:
        arrays = scipy.io.loadmat(io.BytesIO(file.data))
    except Exception:  # SciPy raises whatever the point of damage leads to.
        raise damaged(file.path, "is truncated, or is not a MATLAB 5 file") from None
    images, labels = arrays.get("X"), arrays.get("y")
    if images is None or labels is None or images.ndim != 4 or images.dtype != np.uint8:
        raise damaged(file.path, "is truncated, or lacks X (uint8, 32x32x3xN) and y")
    labels = labels.ravel()
    return file.as_split(np.moveaxis(images, 3, 0), np.where(labels == 10, 0, labels), 10)
