"""The patches around a scene's pixels, and splits in which none overlap."""

import hashlib

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from scae_jax.data._lazy import Lazy

_LEAST_KEPT = 0.1


def patches(scene: np.ndarray, pixels: np.ndarray, side: int) -> Lazy:
    """Around pixels of [H, W, C], which are counted along its rows. Its edges are mirrors."""
    scene = np.ascontiguousarray(scene)
    padded = np.pad(scene, [(side // 2, (side - 1) // 2)] * 2 + [(0, 0)], mode="reflect")
    windows = sliding_window_view(padded, (side, side), (0, 1)).transpose(0, 1, 3, 4, 2)
    checksum = np.frombuffer(hashlib.sha256(padded.data).digest(), np.int64)
    sketches = np.column_stack([pixels, np.tile(checksum, (len(pixels), 1))])

    def read(keys: np.ndarray) -> np.ndarray:
        return np.asarray(windows[np.divmod(keys, scene.shape[1])])

    return Lazy(read, pixels, sketches, windows.shape[2:], scene.dtype)


def overlap(places: np.ndarray, others: np.ndarray, side: int) -> np.ndarray:
    """Whether the patch at each of [N, 2] places shares a pixel with one at the others."""
    return _distances(places, others) < side


def _distances(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.asarray(scipy.spatial.KDTree(others).query(places, p=np.inf)[0])


def divide_apart(
    places: np.ndarray, labels: np.ndarray, share: float, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels train, and which are tested. Those between the two do neither.

    A share of each class is held out at its far end, along the way that it is longest. The gap
    comes out of the rest, of which each class keeps at least its farthest part.
    """
    held, classes = np.zeros(len(labels), bool), [labels == x for x in np.unique(labels)]
    for members in map(np.flatnonzero, classes):
        along = places[members, places[members].std(axis=0).argmax()]
        count = min(len(members) - 1, int(share * len(members) + 0.5))
        held[members[np.argsort(-along, kind="stable")[:count]]] = True
    distances, is_train = _distances(places, places[held]), np.zeros_like(held)
    for own in (members & ~held for members in classes):
        farthest = np.quantile(distances[own], 1 - _LEAST_KEPT, method="higher")
        is_train |= own & (distances >= min(side, farthest))
    return is_train, held & ~overlap(places, places[is_train], side)
