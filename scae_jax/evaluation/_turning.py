"""Compares images at their best relative angle, by the edges on rings around their ink."""

import numpy as np
from scipy import ndimage

from scae_jax.data import Split
from scae_jax.data._ink import border

_ANGLES, _RINGS, _DIRECTIONS, _COMPONENTS = 24, 16, 8, 48
_REACH = 2.4  # In deviations of the ink from its middle.
_SURVEYED, _AT_ONCE = 1000, 100
_UPRIGHT = 0.45  # The share of neighbours within 30 degrees. At any angle, a fifth would be.
_MIRRORED = 0.24, 0.33  # The share that are mirrored and upright; or mirrored, if things turn.


def turns_and_mirrors(images: np.ndarray) -> tuple[bool, bool]:
    """Whether like images are often turned against each other, and whether often mirrored.

    >>> from scae_jax import data
    >>> turns_and_mirrors(data.load("digits").test.images)
    (False, False)
    """
    cells = Split(images[:_SURVEYED]).map_images(_histograms)
    mirrored = np.roll(cells[:, ::-1, :, ::-1], (_ANGLES // 2 + 1, 1), (1, 3))  # Left to right.
    rows = _described(cells, np.concatenate([cells, mirrored]))
    views = _nearest(np.hstack(np.split(rows, 2)), rows[: len(cells), 0], 4)[1][:, 1:]
    is_upright = np.cos(2 * np.pi * views / _ANGLES) > 0.8
    turns = bool(is_upright.mean() < _UPRIGHT)
    return turns, bool(((views >= _ANGLES) & (is_upright | turns)).mean() > _MIRRORED[turns])


def turned_neighbours(known: np.ndarray, images: np.ndarray, count: int) -> list[np.ndarray]:
    """The nearest known images of each known one, and of each of the others."""
    cells, others = (Split(x).map_images(_histograms) for x in (known, images))
    rows = np.split(_described(cells, np.concatenate([cells, others])), [len(known)])
    return [_nearest(x, rows[0][:, 0], count)[0] for x in rows]


def _histograms(images: np.ndarray) -> np.ndarray:
    """[N, spokes, rings, directions], with each direction measured against its spoke."""
    images = images.astype(np.float32)
    ink = np.abs(images - np.median(border(images), axis=1)[:, None, None]).sum(axis=3) + 1e-6
    places = np.indices(ink.shape[1:], np.float32).reshape(2, -1).T
    ink = ink.reshape(len(ink), -1) / ink.sum(axis=(1, 2))[:, None]
    middles = ink @ places
    sizes = np.sqrt((ink @ np.square(places) - np.square(middles)).mean(axis=1).clip(0) + 0.3)
    radii = (np.arange(_RINGS, dtype=np.float32) + 0.5)[:, None] / _RINGS
    spokes = np.linspace(0, 2 * np.pi, 2 * _ANGLES, endpoint=False, dtype=np.float32)
    circles = _REACH * radii * np.stack([np.sin(spokes), np.cos(spokes)])[:, None]
    grids = middles[..., None, None] + sizes[:, None, None, None] * circles
    pairs = zip(ndimage.gaussian_filter(images.mean(axis=3), (0, 0.6, 0.6)), grids, strict=True)
    rings = np.stack([ndimage.map_coordinates(*pair, order=1, mode="nearest") for pair in pairs])
    outward = np.gradient(rings, axis=1) * _RINGS
    around = (np.roll(rings, -1, 2) - np.roll(rings, 1, 2)) / (2 * radii * spokes[1])
    strength, angle = np.hypot(outward, around), np.arctan2(around, outward)
    strength /= strength.mean(axis=(1, 2), keepdims=True) + 1e-6
    directions = np.linspace(0, np.pi, _DIRECTIONS, endpoint=False, dtype=np.float32)
    maps = np.square(np.cos(angle[..., None] - directions)) ** 4 * strength[..., None]
    down = np.exp(-np.square((radii[1::4] - radii.T) / 0.17))
    across = np.exp((np.cos(spokes[::2, None] - spokes) - 1) * (radii[1::4, None] / 0.12) ** 2)
    return np.sqrt(np.einsum("cr,nrsd,cas->nacd", down, maps, across, optimize=True) * radii[1::4])


def _described(fitted: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """[N, angles, components], partly whitened and of length 1."""
    centre = fitted.mean(axis=(0, 1))
    sample = np.stack([np.roll(x, n, 0) for n, x in enumerate(fitted[:3000] - centre)])
    sample = sample.reshape(len(sample), -1)
    variances, axes = (x[..., -_COMPONENTS:] for x in np.linalg.eigh(sample.T @ sample))
    axes = (axes / (variances.clip(0) + 1e-12) ** 0.25).T.reshape(-1, *cells.shape[1:])
    turned = np.stack([np.roll(axes, n, 1) for n in range(_ANGLES)])
    rows = np.tensordot(cells - centre, turned, ((1, 2, 3), (2, 3, 4)))
    return np.asarray(rows / (np.linalg.norm(rows, axis=2, keepdims=True) + 1e-9))


def _nearest(rows: np.ndarray, known: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest known ones, nearest first, and its view that is nearest to each."""
    chunks = np.split(rows, range(_AT_ONCE, len(rows), _AT_ONCE))
    scores = (np.tensordot(x, known, (2, 1)).max(axis=1) for x in chunks)
    first = np.arange(min(count, len(known)))
    near = np.concatenate([np.argpartition(-x, first)[:, first] for x in scores])
    return near, np.einsum("nvd,nkd->nkv", rows, known[near]).argmax(axis=2)
