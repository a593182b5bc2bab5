"""Cheap descriptions of images: their pixels, and histograms of their gradients."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_SIDE = 32
_CELLS, _DIRECTIONS, _MOST_SHARE = 8, 9, 0.2


def pixels(images: np.ndarray) -> np.ndarray:
    """Thinned to at most 32 a side."""
    step = -(-max(images.shape[1:3]) // _SIDE)
    return images[:, ::step, ::step].reshape(len(images), -1).astype(np.float32)


def hog(images: np.ndarray) -> np.ndarray:
    """Histograms of oriented gradients (Dalal and Triggs, 2005), on a grid of 8x8 cells."""
    from sklearn.preprocessing import normalize

    grey = np.pad(images.mean(axis=3, dtype=np.float32), [(0, 0), (1, 1), (1, 1)], mode="edge")
    down, across = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
    direction = np.floor(np.arctan2(down, across) / np.pi * _DIRECTIONS) % _DIRECTIONS
    rows, columns = (
        np.eye(_CELLS, dtype=np.float32)[np.arange(n) * _CELLS // n] for n in down.shape[1:]
    )
    strength = np.hypot(down, across)
    cells = np.stack(
        [rows.T @ (strength * (direction == n)) @ columns for n in range(_DIRECTIONS)], -1
    )
    blocks = sliding_window_view(cells, (2, 2), (1, 2)).reshape(-1, 4 * _DIRECTIONS)
    return np.asarray(normalize(normalize(blocks).clip(max=_MOST_SHARE))).reshape(len(images), -1)
