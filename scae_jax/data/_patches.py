"""The patches around a scene's pixels, and splits in which none overlap."""

import hashlib

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

from scae_jax.data._lazy import Lazy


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
    return np.asarray(KDTree(others).query(places, p=np.inf)[0] < side)


def hold_out_ends(places: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """A share of each class that lies together: its far end, along the way that it is longest."""
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        along = places[members, places[members].std(axis=0).argmax()]
        count = min(len(members) - 1, int(share * len(members) + 0.5))
        held[members[np.argsort(-along, kind="stable")[:count]]] = True
    return held
