"""Describes images by their pixels, wherever in the frame their ink lies."""

import numpy as np
from sklearn.decomposition import PCA

from scae_jax.data import _storage
from scae_jax.data._dataset import sample_rows

_COMPONENTS = 40
_MOST_EXACT = 60_000  # Rows, all of which the PCA holds.


def centred_pixels(images: np.ndarray) -> np.ndarray:
    """The principal components of [N, H, W, C] images, each rolled to put its ink mid-frame."""
    is_exact = len(images) <= _MOST_EXACT
    fitted = np.arange(len(images)) if is_exact else sample_rows(len(images), _MOST_EXACT)
    rows = _storage.take(images, fitted, _centred)
    size = min(_COMPONENTS, *rows.shape)
    analysis = PCA(size, copy=False, svd_solver="randomized", random_state=0)
    with np.errstate(invalid="ignore"):  # Images that are all alike have no variance to share out.
        components = np.asarray(analysis.fit_transform(rows))
    if is_exact:
        return components
    del rows
    return _storage.take(images, np.arange(len(images)), lambda x: analysis.transform(_centred(x)))


def _centred(images: np.ndarray) -> np.ndarray:
    ink, centred = images.sum(axis=3), np.empty(images.shape, np.result_type(images, np.float32))
    offsets = [
        ink.sum(axis=3 - axis) @ (np.arange(size) - (size - 1) / 2) / (ink.sum(axis=(1, 2)) + 1e-6)
        for axis, size in enumerate(ink.shape[1:], 1)
    ]
    for row, offset in enumerate(np.rint(offsets).astype(int).T):
        centred[row] = np.roll(images[row], -offset, (0, 1))
    return centred.reshape(len(images), -1)
