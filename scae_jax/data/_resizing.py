"""Brings images to one size, in the values that they were stored in."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from scae_jax.data._ink import border

Size = tuple[int, int]
_THINNEST_CHOSEN_SIDE = 8


class Pixels(NamedTuple):
    """Some images, in their stored values."""

    values: Any  # [N, H, W, C], multiplied by any opacity.
    opacity: np.ndarray | None = None  # [N, H, W, 1] in 0..1.


def among(batches: Iterable[Pixels], rows: np.ndarray) -> Iterator[Pixels]:
    """Only the images of these sorted rows, which are counted through all the batches."""
    first = 0
    for values, opacity in batches:
        own = rows[slice(*np.searchsorted(rows, [first, first + len(values)]))] - first
        first += len(values)
        if len(own):
            yield Pixels(values[own], None if opacity is None else opacity[own])


def chosen_size(height: float, width: float, longest: int) -> Size:
    scale = longest / max(height, width)
    least = _THINNEST_CHOSEN_SIDE / min(height, width)
    if scale < least:  # A strip or a signal would be lost.
        scale = max(least, longest / math.sqrt(height * width))
    return max(1, round(height * min(1, scale))), max(1, round(width * min(1, scale)))


def resized_planes(planes: Iterable[Image.Image], size: Size, crop: bool = False) -> np.ndarray:
    """[H, W, C]: the whole image, on its border's colour; or with `crop`, its middle."""
    scaled = np.stack([np.asarray(_scaled(plane, size, crop)) for plane in planes], axis=-1)
    if scaled.shape[:2] == size:
        return scaled
    canvas = np.full((*size, scaled.shape[2]), np.median(border(scaled), axis=0), scaled.dtype)
    top, left = (size[0] - len(scaled)) // 2, (size[1] - scaled.shape[1]) // 2
    canvas[top : top + len(scaled), left : left + scaled.shape[1]] = scaled
    return canvas


def _scaled(plane: Image.Image, size: Size, crop: bool) -> Image.Image:
    if crop:
        return ImageOps.fit(plane, size[::-1])
    scale = min(size[0] / plane.height, size[1] / plane.width)
    width, height = (max(1, round(side * scale)) for side in plane.size)
    return plane.resize((width, height), Image.Resampling.BILINEAR)


def resized(images: np.ndarray, size: Size, crop: bool = False) -> np.ndarray:
    """[N, H, W, C], of the same type."""
    if images.shape[1:3] == size:
        return images
    planes = np.moveaxis(images if images.dtype == np.uint8 else images.astype(np.float32), -1, 1)
    scaled = np.stack([resized_planes(map(Image.fromarray, x), size, crop) for x in planes])
    return (scaled if images.dtype.kind == "f" else np.rint(scaled)).astype(images.dtype)


def padded(pixels: Pixels, size: Size) -> Pixels:
    if pixels.values.shape[1:3] == size:
        return pixels
    widths = [(0, n) for n in (0, *np.subtract(size, pixels.values.shape[1:3]), 0)]
    return Pixels(*(np.pad(x, widths, "edge") for x in pixels if x is not None))


def pixels_of(images: np.ndarray, size: Size, crop: bool, has_opacity: bool) -> Pixels:
    """From [N, H, W, C] of any type and size."""
    images = images * np.uint8(255) if images.dtype == bool else images
    if not has_opacity:
        return Pixels(resized(images, size, crop))
    alpha = images[..., -1:].astype(np.float32)
    full = np.where(alpha.max(axis=(1, 2, 3), keepdims=True) > 255, 65535, 255)
    is_unit = images.dtype.kind == "f" and alpha.max(axis=(1, 2, 3), keepdims=True) <= 1
    opacity = (alpha / np.where(is_unit, 1, full)).astype(np.float32).clip(0, 1)
    colors = images[..., :-1] * opacity
    colors = (colors if images.dtype.kind == "f" else np.rint(colors)).astype(images.dtype)
    return Pixels(resized(colors, size, crop), resized(opacity, size, crop))
