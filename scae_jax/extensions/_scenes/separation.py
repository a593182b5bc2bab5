"""Cuts each object out of its scene, without the others."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from scae_jax.extensions._resampling import shares
from scae_jax.extensions._scenes.ground import (
    background,
    lengths,
    middle_of,
    next_few,
    shrunk,
    window,
)
from scae_jax.extensions._scenes.pursuit import Placed, Pursuit
from scae_jax.extensions._scenes.scenery import LARGEST, Scenery
from scae_jax.extensions._wholes.measures import SceneMeasures


class _Piece(NamedTuple):
    scene: int
    corner: np.ndarray
    ink: np.ndarray
    ground: np.ndarray  # This and the layers are of the whole scene.
    layers: np.ndarray


class Cutout(NamedTuple):
    corner: np.ndarray  # (y, x) in the scene, which it may jut out of.
    mask: np.ndarray  # [h, h]: the pixels that show it.
    picture: (
        np.ndarray
    )  # In 0..1, and perhaps shrunk: it alone on a plain background, as if not hidden.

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
        self._size, self._side = float(self._scenery.size), self._pursuit.side * self._zoom
        self.side = self._pursuit.side * min(2, self._zoom)  # Of the pictures.
        self._averaging = shares(self.side, self._side).astype(np.float32)

    def __call__(self, scenes: Iterable[np.ndarray], lone: bool = False) -> Iterator[list[Cutout]]:
        """For each scene, from left to right. `lone` keeps only objects that nothing touches."""
        scenes = iter(scenes)
        while some := next_few(scenes):
            pieces = [x for n, scene in enumerate(some) for x in self._pieces(n, scene, lone)]
            found: list[list[Cutout]] = [[] for _ in some]
            for piece, objects in zip(pieces, self._pursuit(map(self._small, pieces)), strict=True):
                if not lone or len(objects) == 1:
                    found[piece.scene] += self._cut(some[piece.scene], piece, objects, lone)
            yield from (sorted(x, key=lambda cutout: cutout.corner[1]) for x in found)

    def pictures(self, cutouts: Iterable[Cutout], channels: int) -> np.ndarray:
        """[R, h, h, C] bytes, as the object model takes them."""
        pictures = [np.rint(255 * x.picture) for x in cutouts]
        return np.array(pictures, np.uint8).reshape(-1, self.side, self.side, channels)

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
            corner = blob.bbox[:2] + middle_of(blob.image) - self._side // 2
            mask = window(blobs, corner, self._side) == blob.label
            if mask.sum() > self._pursuit.price * self._zoom**2:
                share = ndimage.maximum_filter(mask, 3)[..., None]
                picture = ground[0, 0] + share * (window(scene, corner, self._side) - ground[0, 0])
                found.append(Cutout(corner, mask, self._shrunk(picture)))
        return found

    def _pieces(self, number: int, scene: np.ndarray, lone: bool) -> Iterator[_Piece]:
        ground = background(scene, self._size, self._measures)
        gap = 0 if lone or self._scenery.tight else round(self._measures.gap * self._size)
        layers, pieces = self._scenery.parted(scene - ground, self._measures, gap)
        for corner, ink in pieces:
            is_faint = np.square(ink).sum() <= self._pursuit.price * self._zoom**2
            if not (is_faint or (lone and max(ink.shape) > LARGEST * self._size)):
                yield _Piece(number, corner, ink, ground, layers)

    def _hidden(self, piece: _Piece, corner: np.ndarray, size: Any) -> np.ndarray:
        """Where another colour may hide a piece, from this corner of its scene."""
        own = piece.layers[*piece.corner + np.argwhere(piece.ink)[0]]
        around = window(piece.layers, corner, size)
        return np.asarray((around > 0) & (around != own) & bool(self._scenery.layered))

    def _small(self, piece: _Piece) -> tuple[np.ndarray, np.ndarray]:
        ink = np.pad(piece.ink, margin := self._pursuit.margin * self._zoom)
        hidden = self._hidden(piece, piece.corner - margin, ink.shape).astype(np.float32)
        return shrunk(ink, self._zoom), 1 - (1 - self._measures.hidden) * shrunk(hidden, self._zoom)

    def _cut(
        self, scene: np.ndarray, piece: _Piece, objects: list[Placed], lone: bool
    ) -> Iterator[Cutout]:
        """A pixel belongs to the object that claims it most, so a part has one object."""
        side, zoom, margin = self._side, self._zoom, self._pursuit.margin * self._zoom
        blur, limit, level = self._measures.claims
        placed = [(x.corner * zoom, x.ink.repeat(zoom, 0).repeat(zoom, 1)) for x in objects]
        claims = [ndimage.gaussian_filter(x, blur * zoom, mode="constant") for _, x in placed]
        most = np.zeros(np.add(piece.ink.shape, 2 * margin + zoom), np.float32)
        for ((y, x), _), claim in zip(placed, claims, strict=True):
            under = most[y : y + side, x : x + side]
            np.maximum(under, claim, out=under)
        for (place, own), claim in zip(placed, claims, strict=True):
            seen, corner = window(piece.ink, place - margin, side), piece.corner + place - margin
            seen *= ndimage.gaussian_filter(own, limit * self._size, mode="constant") > level
            mask = (seen > 0) & (claim >= window(most, place, side))
            behind = own * self._hidden(piece, corner, side)
            if mask.any() and not (lone and behind.sum() > level * own.sum()):
                top, left = corner.clip(0)
                plain = np.median(piece.ground[top : top + side, left : left + side], axis=(0, 1))
                contrast = window(scene, corner, side) - plain
                colour = seen[mask] @ contrast[mask] / np.square(seen[mask]).sum()
                share = np.where(mask, 1, own * (seen > 0))[..., None]
                picture = plain + share * contrast + behind[..., None] * colour
                yield Cutout(corner, mask, self._shrunk(picture))

    def _shrunk(self, picture: np.ndarray) -> np.ndarray:
        lines = self._averaging @ np.moveaxis(picture.clip(0, 1), 2, 0) @ self._averaging.T
        return np.moveaxis(lines, 0, 2)
