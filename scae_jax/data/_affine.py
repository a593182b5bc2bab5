"""Affine maps of images: a stand-in for affNIST, and the view from an object's own frame."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax.data._distortion import Image, from_centre, sample

_ROTATION, _SHEAR, _STRETCH = 20.0, 0.2, 0.2
_MARGIN = 1.4


def random_affine(image: Image, key: Array) -> Image:
    """Turns, slants and stretches an image on black, and moves it anywhere that keeps its ink."""
    draws = jax.random.uniform(key, (6,))
    turn, slant, taller, wider = 2 * draws[:4] - 1
    cos, sin = jnp.cos(turn * jnp.radians(_ROTATION)), jnp.sin(turn * jnp.radians(_ROTATION))
    shear, height, width = slant * _SHEAR, 1 + taller * _STRETCH, 1 + wider * _STRETCH

    y, x = from_centre(image)
    upright = y * height, (x + shear * y) * width
    moved = jnp.stack([cos * upright[0] + sin * upright[1], cos * upright[1] - sin * upright[0]])
    ink, half = image.max(axis=2)[None] > 0, (jnp.array(image.shape[:2]) - 1) / 2
    least = -half - moved.min(axis=(1, 2), where=ink, initial=0)
    most = half - moved.max(axis=(1, 2), where=ink, initial=0)
    down, across = least + draws[4:] * (most - least)

    y, x = y - down, x - across
    rows = (cos * y - sin * x) / height
    columns = (sin * y + cos * x) / width - shear * rows
    return sample(image, jnp.stack([rows, columns]) + half[:, None, None])


def upright(images: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The image in and around each frame, which loses its stretch and so only turns and zooms."""
    sides = np.array(images.shape[2:0:-1])
    left, _, right = np.linalg.svd(frames[..., :2] * sides[:, None])
    zoom = _MARGIN * np.sqrt(np.abs(np.linalg.det(frames[..., :2])))[:, None, None]
    linear = zoom * (left @ right) * sides / sides[:, None]
    return seen_in(images, np.concatenate([linear, frames[..., 2:]], axis=2), images.shape[1:3])


def seen_in(images: np.ndarray, frames: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """[N, *size, C]: what each [2, 3] frame covers, where both it and its image span -1..1."""
    from scipy import ndimage

    lines = ((2 * np.arange(n) + 1) / n - 1 for n in size)
    y, x = np.meshgrid(*lines, indexing="ij")
    seen = np.empty((len(images), *x.shape, images.shape[3]), np.float32)
    for row, (image, frame) in enumerate(zip(images, frames, strict=True)):
        places = np.tensordot(frame[::-1], [x, y, np.ones_like(x)], 1)
        places = (places + 1) * np.reshape(image.shape[:2], (2, 1, 1)) / 2 - 0.5
        for n, plane in enumerate(np.moveaxis(image, 2, 0)):
            seen[row, ..., n] = ndimage.map_coordinates(plane, places, order=1, mode="nearest")
    return seen
