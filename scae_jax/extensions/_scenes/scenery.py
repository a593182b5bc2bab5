"""Learns from scenes how their objects stand out, how large they are, and how they look alone."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from scae_jax.data import Split
from scae_jax.extensions._scenes import ground
from scae_jax.extensions._wholes.measures import SceneMeasures

_MOST_INK, _COMPARED, _THUMBNAIL, _SMALLEST = 2**27, 2000, 20, 4
# The level, by Otsu's threshold: on a plain background, and on an uneven one, which has shadows.
_OTSU = 0.3, 0.42
_NOISE = 4.0  # The least level, by the background's usual contrast.
_TIGHT = 2.0  # Otsu's own threshold must give more large pieces, by so many deviations of a count.
_SPECK = 0.08  # Of a usual piece's area.
_LAYERED = 0.95  # The share of the foreground that parting it by colour must leave in large pieces.
_SOLID = 0.6  # A body's thickness, by its length.
_TOUCHED = 0.05  # The share of its rim at which other colours may touch a lone object.
_ODDEST = 1.7  # A lone object's distance from others like it, by the usual one.
_FEW = 40  # So many objects are all kept as sprites.
LARGEST = 1.1  # A lone object's length, by the size.


class Scenery(NamedTuple):
    level: Any  # The contrast from which a pixel is foreground.
    size: Any  # The longer side of a large object, in pixels.
    layered: Any = 0  # 1 if each object is of one colour.
    solid: Any = 0  # 1 if objects are bodies, whose holes are marks.
    tight: Any = 0  # 1 if objects all but touch, as letters do.
    crowd: Any = 0  # The mean number of large pieces in a scene.
    sprites: Any = None  # [S, h, h]: the ink of typical objects, in the poses that they have.

    def zoom(self, measures: SceneMeasures) -> int:
        return math.ceil(self.size / measures.widest)

    def calm(self, scenes: Iterable[np.ndarray]) -> float:
        """The share of their pixels that have about their scene's usual colour."""
        gaps = (ground.lengths(x - np.median(x, axis=(0, 1))) for x in scenes)
        return float(np.mean([np.mean(x < self.level) for x in gaps]))

    def parted(
        self, contrast: np.ndarray, measures: SceneMeasures, gap: int = 0
    ) -> tuple[np.ndarray, list[ground.Piece]]:
        """Each pixel's layer, or 0 for the background; and the pieces."""
        strength = ground.lengths(contrast)
        layers = (strength > self.level).astype(int)
        if self.layered and contrast.shape[2] > 1:
            layers = ground.colour_layers(contrast, layers > 0, measures.likeness)
        return layers, list(ground.pieces(strength, layers, gap, bool(self.solid)))


def scenes_of(split: Split) -> Iterator[np.ndarray]:
    """Its images in 0..1, without any padding."""
    sizes = split.attributes.get("size", np.full((len(split), 2), split.images.shape[1:3]))
    return (x[:h, :w] / np.float32(255) for x, (h, w) in zip(split.images, sizes, strict=False))


def fit_scenery(scenes: Iterable[np.ndarray], measures: SceneMeasures, most: int) -> Scenery | None:
    """From about `most` pieces of scenes in 0..1. None, if no objects stand out in them."""
    from sklearn.cluster import KMeans

    rest = iter(scenes)
    scenery, speck = _standing_out(first := ground.next_few(rest), measures)
    inks, counts = list[np.ndarray](), []
    for scene in itertools.islice(itertools.chain(first, rest), most * (scenery.size >= _SMALLEST)):
        contrast = scene - ground.background(scene, scenery.size, measures)
        layers, pieces = scenery.parted(contrast, measures)
        counts.append(sum(2 * max(x.ink.shape) >= scenery.size for x in pieces))
        large = (x for x in pieces if np.count_nonzero(x.ink) > speck)
        inks += [x.ink for x in large if not (scenery.layered and _is_touched(x, layers))]
        if len(inks) >= min(most, _MOST_INK / scenery.size**2):
            break
    if len(inks) < _SMALLEST:
        return None
    # A heap is unlike any other piece, so the pieces that are most like others give the size.
    extents = np.array([max(x.shape) for x in inks])
    zoom = math.ceil((widest := np.quantile(extents, 0.97)) / _THUMBNAIL)
    rows = ndimage.gaussian_filter(_centred(inks, zoom, int(widest / zoom) + 2), (0, 0.6, 0.6))
    rows = rows.reshape(len(rows), -1)
    energy = np.square(rows).sum(axis=1) + 1e-6
    gaps = energy[:, None] + energy[None, :_COMPARED] - 2 * rows @ rows[:_COMPARED].T
    oddness = np.partition(gaps, 3, axis=1)[:, 3] / energy + 0.01
    is_typical = oddness <= np.quantile(oddness, 0.4) + 0.01
    size = measures.size or np.quantile(extents[is_typical], 0.97)
    is_lone = (extents <= LARGEST * size) & (oddness <= _ODDEST * np.median(oddness))
    if not is_lone.any():
        return None
    scenery = scenery._replace(size=size, crowd=np.mean(counts))
    side = 2 * int(0.65 * size / (zoom := scenery.zoom(measures))) + 1
    lone = _centred(itertools.compress(inks, is_lone), zoom, side).reshape(-1, side**2)
    count, sprites = min(measures.sprites, _FEW + len(lone) // 3), np.unique(lone, axis=0)
    if len(sprites) > count:
        k_means = KMeans(count, init="random", n_init=1, max_iter=8, random_state=0)
        sprites = k_means.fit(sprites).cluster_centers_.clip(0, 1)
    return Scenery(*(np.float32(x) for x in (*scenery[:-1], sprites.reshape(-1, side, side))))


def _standing_out(scenes: list[np.ndarray], measures: SceneMeasures) -> tuple[Scenery, float]:
    """With a rough size and no sprites; and the area of a speck."""
    from skimage.filters import threshold_otsu

    def inks_by(scenery: Scenery) -> tuple[list[np.ndarray], np.ndarray]:
        inks = [x.ink for contrast in contrasts for x in scenery.parted(contrast, measures)[1]]
        return inks, np.array([np.count_nonzero(x) for x in inks])

    size = measures.size
    for _ in range(2):  # The background needs the objects' size, and that needs the background.
        grounds = [ground.background(x, size, measures) for x in scenes]
        contrasts = [x - own for x, own in zip(scenes, grounds, strict=True)]
        strengths = np.concatenate([ground.lengths(x).ravel() for x in contrasts])
        is_uneven = any(np.ptp(x, axis=(0, 1)).any() for x in grounds)
        level = max(
            _OTSU[is_uneven] * (otsu := threshold_otsu(strengths)),
            _NOISE * np.quantile(strengths, 0.4),
        )
        inks, areas = inks_by(Scenery(level, size))
        if not inks:
            return Scenery(level, 0), 0
        speck = _SPECK * np.quantile(areas, 0.5, weights=np.sqrt(areas), method="inverted_cdf")
        inks = list(itertools.compress(inks, areas > speck))
        size = measures.size or float(np.median([max(x.shape) for x in inks]))
    usual, higher = (np.sum(x > 2 * speck) for x in (areas, inks_by(Scenery(otsu, size))[1]))
    is_tight = not is_uneven and higher > usual + _TIGHT * np.sqrt(usual)
    parted = inks_by(Scenery(level, size, layered=1))[1]
    is_layered = parted[parted > speck].sum() > _LAYERED * areas[areas > speck].sum()
    depths = (ndimage.distance_transform_edt(np.pad(ground.filled(x), 1)).max() for x in inks)
    is_thick = np.median([2 * d / max(x.shape) for d, x in zip(depths, inks, strict=True)]) > _SOLID
    level = otsu if is_tight else level
    return Scenery(level, size, is_layered, is_thick and not is_layered, is_tight), speck


def _is_touched(piece: ground.Piece, layers: np.ndarray) -> bool:
    own = np.pad(piece.ink > 0, 1)
    around = ground.window(layers, piece.corner - 1, own.shape)
    return bool((around[ndimage.maximum_filter(own, 3) & ~own] > 0).mean() > _TOUCHED)


def _centred(inks: Iterable[np.ndarray], zoom: int, side: int) -> np.ndarray:
    small = (ground.shrunk(x, zoom) for x in inks)
    return np.stack([ground.window(x, ground.middle_of(x) - side // 2, side) for x in small])
