"""Cuts each object out of its scene, without the others."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from scae_jax.extensions._scenes.ground import background, lengths, middle_of, shrunk, window
from scae_jax.extensions._scenes.pursuit import Placed, Pursuit
from scae_jax.extensions._scenes.scenery import LARGEST, Scenery
from scae_jax.extensions._wholes.measures import SceneMeasures

_AT_ONCE = 48  # Scenes.


class Cutout(NamedTuple):
    corner: np.ndarray  # (y, x) in the scene, which it may jut out of.
    mask: np.ndarray  # [h, h]: the pixels that show it.
    picture: np.ndarray  # [h, h, C] in 0..1: it alone on a plain background, as if not hidden.

    @property
    def box(self) -> np.ndarray:
        """In the scene: xmin, ymin, xmax, ymax."""
        places = (np.argwhere(self.mask) + self.corner)[:, ::-1]
        return np.hstack([places.min(axis=0), places.max(axis=0) + 1])

    @property
    def inside(self) -> np.ndarray:
        """The mask within that box."""
        return np.asarray(self.mask[ndimage.find_objects(self.mask.astype(np.uint8))[0]])


class Separator:
    """Finds the objects of scenes, which are [H, W, C] in 0..1. `scenery` is a model's stage."""

    def __init__(self, scenery: dict[str, np.ndarray], measures: SceneMeasures) -> None:
        self._scenery, self._measures = Scenery(**scenery), measures
        self._pursuit, self._zoom = Pursuit(self._scenery, measures), self._scenery.zoom(measures)
        self._size, self.side = float(self._scenery.size), self._pursuit.side * self._zoom

    def __call__(self, scenes: Iterable[np.ndarray], lone: bool = False) -> Iterator[list[Cutout]]:
        """For each scene, from left to right. `lone` keeps only objects that nothing touches."""
        scenes, zoom = iter(scenes), self._zoom
        while some := list(itertools.islice(scenes, _AT_ONCE)):
            pieces = [(n, *x) for n, scene in enumerate(some) for x in self._pieces(scene, lone)]
            small = ((shrunk(ink, zoom), 1 - shrunk(hidden, zoom)) for *_, ink, hidden in pieces)
            found: list[list[Cutout]] = [[] for _ in some]
            for (n, *piece), objects in zip(pieces, self._pursuit(small), strict=True):
                if not lone or len(objects) == 1:
                    found[n] += self._cut(some[n], objects, lone, *piece)
            yield from (sorted(x, key=lambda cutout: cutout.corner[1]) for x in found)

    def baseline(self, scene: np.ndarray, splits: bool) -> list[Cutout]:
        """Otsu's threshold gives connected blobs, which a watershed splits if asked to."""
        from skimage import feature, filters, measure, segmentation

        ground = background(scene, 0, self._measures)
        strength = lengths(scene - ground)
        is_seen = strength > filters.threshold_otsu(strength)
        is_seen = ndimage.binary_fill_holes(is_seen) if self._scenery.solid else is_seen
        blobs, near = measure.label(is_seen), max(1, round(self._size / 3))
        if splits:
            depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(is_seen), near / 3)
            peaks = feature.peak_local_max(depth, near, exclude_border=False, labels=blobs)
            blobs[:] = 0
            blobs[tuple(peaks.T)] = 1 + np.arange(len(peaks))
            blobs = segmentation.watershed(-depth, blobs, mask=is_seen, connectivity=2)
        found = []
        for blob in measure.regionprops(blobs):
            corner = blob.bbox[:2] + middle_of(blob.image) - self.side // 2
            mask = window(blobs, corner, self.side) == blob.label
            if mask.sum() > self._pursuit.price * self._zoom**2:
                share = ndimage.maximum_filter(mask, 3)[..., None]
                picture = ground[0, 0] + share * window(scene - ground, corner, self.side)
                found.append(Cutout(corner, mask, picture))
        return found

    def _pieces(self, scene: np.ndarray, lone: bool) -> Iterator[tuple[np.ndarray, ...]]:
        """The background; and with a margin, each piece's corner, its ink and what may hide it."""
        measures, margin = self._measures, self._pursuit.margin * self._zoom
        ground, gap = background(scene, self._size, measures), round(measures.gap * self._size)
        layers, pieces = self._scenery.parted(scene - ground, measures, 0 if lone else gap)
        for corner, ink in pieces:
            is_faint = np.square(ink).sum() <= self._pursuit.price * self._zoom**2
            if not (is_faint or (lone and max(ink.shape) > LARGEST * self._size)):
                ink, own = np.pad(ink, margin), layers[tuple(corner + np.argwhere(ink)[0])]
                around = window(layers, corner - margin, ink.shape)
                is_other = (around > 0) & (around != own) & bool(self._scenery.layered)
                yield ground, corner - margin, ink, np.float32(1 - measures.hidden) * is_other

    def _cut(
        self, scene: np.ndarray, objects: list[Placed], lone: bool, *piece: np.ndarray
    ) -> Iterator[Cutout]:
        """A pixel belongs to the object that claims it most, so a part has one object."""
        (ground, origin, ink, hidden), side, zoom = piece, self.side, self._zoom
        blur, limit, level = self._measures.claims
        placed = [(x.corner * zoom, x.ink.repeat(zoom, 0).repeat(zoom, 1)) for x in objects]
        claims = [ndimage.gaussian_filter(x, blur * zoom, mode="constant") for _, x in placed]
        most = np.zeros_like(ink)
        for ((y, x), _), claim in zip(placed, claims, strict=True):
            np.maximum(most[y : y + side, x : x + side], claim, most[y : y + side, x : x + side])
        for (corner, own), claim in zip(placed, claims, strict=True):
            seen, highest, behind = (window(x, corner, side) for x in (ink, most, hidden))
            seen *= ndimage.gaussian_filter(own, limit * self._size, mode="constant") > level
            mask, behind = (seen > 0) & (claim >= highest), own * (behind > 0)
            if mask.any() and not (lone and behind.sum() > level * own.sum()):
                plain, shown = (window(x, origin + corner, side) for x in (ground, scene))
                colour = (seen * mask)[mask] @ (shown - plain)[mask] / np.square(seen[mask]).sum()
                share = np.where(mask, 1, own * (seen > 0))[..., None]
                picture = plain[mask].mean(0) + share * (shown - plain) + behind[..., None] * colour
                yield Cutout(origin + corner, mask, picture.clip(0, 1))
