"""Separates a scene from its background, into pieces that each hold one object or a few."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from scae_jax.extensions._wholes.measures import SceneMeasures

_TOUCHING = np.ones((3, 3))
_MOST_SCENES, _MOST_VALUES = 60, 2**22


class Piece(NamedTuple):
    corner: np.ndarray  # (y, x) of its box in the scene.
    ink: np.ndarray  # [h, w] in 0..1.


def next_few(scenes: Iterator[np.ndarray]) -> list[np.ndarray]:
    """As many as are worked on at once."""
    some = []
    for scene in itertools.islice(scenes, _MOST_SCENES):
        some.append(scene)
        if sum(x.size for x in some) > _MOST_VALUES:
            break
    return some


def background(scene: np.ndarray, size: float, measures: SceneMeasures) -> np.ndarray:
    """One colour, if that is usual or the objects' size is 0.

    Otherwise it is what runs on in some direction for longer than an object, as shadows do.
    """
    rim = np.concatenate([scene[0], scene[-1], scene[:, 0], scene[:, -1]])
    colours = np.median(scene[::2, ::2], axis=(0, 1)), np.median(rim, axis=0)
    shares = [np.mean(lengths(scene - x) < measures.plain[0]) for x in colours]
    if not size or max(shares) > measures.plain[1]:
        return np.broadcast_to(colours[np.argmax(shares)], scene.shape)
    (height, width), reach = scene.shape[:2], int(2 * size) + 1
    padded = np.pad(scene, [(reach, reach), (reach, reach), (0, 0)], "edge")
    ground, least = np.empty_like(scene), np.full((height, width), np.inf)
    for angle in np.arange(measures.lines) * np.pi / measures.lines:
        steps = np.linspace(-2, 2, 9)[:, None] * size * [np.sin(angle), np.cos(angle)]
        line = [padded[y : y + height, x : x + width] for y, x in reach + steps.round().astype(int)]
        for n in (n for end in range(8, 3, -1) for n in range(end)):  # np.median is far slower.
            line[n : n + 2] = np.minimum(*line[n : n + 2]), np.maximum(*line[n : n + 2])
        is_nearer = (distance := lengths(scene - line[4])) < least
        ground[is_nearer], least = line[4][is_nearer], np.minimum(least, distance)
    return ground


def colour_layers(contrast: np.ndarray, is_seen: np.ndarray, likeness: float) -> np.ndarray:
    """Numbers the pixels from 1, by the direction in which they depart from the background."""
    colours, layers = contrast[is_seen], np.zeros(is_seen.shape, int)
    strength, numbers = lengths(colours), layers[is_seen]
    while not numbers.all():
        first = np.where(numbers, -1, strength).argmax()
        is_like = colours @ colours[first] >= likeness * strength * strength[first]
        numbers[(numbers == 0) & is_like] = numbers[first] = numbers.max() + 1
    layers[is_seen] = numbers
    return layers


def pieces(strength: np.ndarray, layers: np.ndarray, gap: int, is_solid: bool) -> Iterator[Piece]:
    """The pixels of one layer hang together across twice the `gap`."""
    for number, box in enumerate(ndimage.find_objects(layers), 1):
        own = layers[box] == number
        blobs = ndimage.label(ndimage.maximum_filter(own, 1 + 2 * gap), _TOUCHING)[0] * own
        for blob, inner in enumerate(ndimage.find_objects(blobs), 1):
            ink = strength[box][inner] * (blobs[inner] == blob)
            ink = filled(ink) if is_solid else ink * np.square(ink).sum() / (ink**3).sum()
            corner = np.add([x.start for x in box], [x.start for x in inner])
            yield Piece(corner, ink.clip(0, 1).astype(np.float32))


def filled(ink: np.ndarray) -> np.ndarray:
    closed = ndimage.binary_closing(np.pad(ink > 0, 1), _TOUCHING)[1:-1, 1:-1]
    return np.asarray(ndimage.binary_fill_holes(closed))


def lengths(colours: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.einsum("...c,...c->...", colours, colours)))


def window(x: np.ndarray, corner: Any, size: Any) -> np.ndarray:
    """With zeros beyond its edges."""
    seen = np.zeros((*np.broadcast_to(size, 2), *x.shape[2:]), x.dtype)
    start, stop = np.clip([corner, corner + size], 0, x.shape[:2])
    if (stop > start).all():
        seen[tuple(map(slice, start - corner, stop - corner))] = x[tuple(map(slice, start, stop))]
    return seen


def shrunk(x: np.ndarray, zoom: int) -> np.ndarray:
    x = np.pad(x, [(0, -n % zoom) for n in x.shape]) if zoom > 1 else x
    return np.asarray(x.reshape(len(x) // zoom, zoom, -1, zoom).mean(axis=(1, 3)))


def middle_of(ink: np.ndarray) -> np.ndarray:
    sums = [np.arange(n) @ ink.sum(axis=1 - axis) for axis, n in enumerate(ink.shape)]
    return np.asarray(np.rint(sums / ink.sum()), int)
