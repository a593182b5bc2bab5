"""Works out how an array holds images, and converts it to [N, H, W, C] bytes."""

import dataclasses
import math
from typing import Self

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._custom import pictures
from scae_jax.data._custom.collection import LARGEST_PICTURE_PIXELS, Wanted

_SLACK = 0.02  # Interpolation overshoots a range by a little.


@dataclasses.dataclass(frozen=True)
class ArrayFormat:
    shape: tuple[int, ...]  # Of one image, as stored.
    channels_first: bool
    black: float
    white: float

    @classmethod
    def infer(cls, array: np.ndarray, name: str) -> Self:
        if array.dtype.kind not in "buif":
            raise InputError(f"{name} holds values of type {array.dtype}, not pixels.")
        if array.size == 0:
            raise InputError(f"{name} is empty: its shape is {list(array.shape)}.")
        if math.prod(array.shape[1:]) > 4 * LARGEST_PICTURE_PIXELS:
            raise InputError(f"{name} has over {LARGEST_PICTURE_PIXELS:,} pixels an image.")
        return cls(*_layout(array, name), *_black_and_white(array, name))

    def check_range(self, array: np.ndarray, name: str) -> None:
        black, white = _black_and_white(array, name)
        if black < self.black or white > self.white:
            raise InputError(f"{name} must have values in {self.black}..{self.white}, as before.")

    def to_bytes(self, rows: np.ndarray) -> np.ndarray:
        images = rows.reshape(len(rows), *self.shape)
        images = np.moveaxis(images, 1, -1) if self.channels_first else images
        if images.dtype == np.uint8 and self.white == 255:
            return images
        levels = (images.astype(np.float32) - self.black) * (255 / (self.white - self.black))
        return np.asarray(np.rint(np.clip(levels, 0, 255)), np.uint8)

    def convert(
        self, array: np.ndarray, wanted: Wanted, name: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The usable images, at the size wanted, and their rows."""
        usable = np.ones(len(array), bool)
        for chunk in _storage.chunks(array) if array.dtype.kind == "f" else ():
            usable[chunk] = np.isfinite(array[chunk]).all(axis=tuple(range(1, array.ndim)))
        bad, rows = np.flatnonzero(~usable).tolist(), np.flatnonzero(usable)
        wanted.settle(
            {row: f"{name}: image {row} holds NaN or infinity" for row in bad}, len(array)
        )

        height, width, channels = self.to_bytes(array[rows[:1]]).shape[1:]
        size = wanted.size_for(height, width)
        if wanted.channels not in (0, channels) and 2 in (channels, wanted.channels):
            raise InputError(f"{name} has {channels} channels, and {wanted.channels} are needed.")

        def resized(stored: np.ndarray) -> np.ndarray:
            images = self.to_bytes(stored)
            if channels == 4:
                opaque = np.maximum(images, np.array([0, 0, 0, 255], np.uint8))
                images = np.rint(opaque * (images[..., 3:] / np.float32(255))).astype(np.uint8)
            else:
                images = pictures.to_channels(images, wanted.channels or channels)
            if size == (height, width):
                return images
            return np.stack([pictures.fit(image, size) for image in images])

        images = _storage.take(array, rows, resized)
        return pictures.flatten_layers(images, wanted.channels) if channels == 4 else images, rows


def _layout(array: np.ndarray, name: str) -> tuple[tuple[int, ...], bool]:
    shape = array.shape[1:]
    if len(shape) == 3 and min(shape[0], shape[2]) <= 4:
        return shape, shape[2] > 4
    if len(shape) == 2 and min(shape) > 4:
        return (*shape, 1), False
    if len(shape) == 1 and shape[0] > 1:
        if (side := math.isqrt(shape[0])) ** 2 == shape[0]:
            return (side, side, 1), False
        if 3 * (side := math.isqrt(shape[0] // 3)) ** 2 == shape[0]:
            # In the right order, neighbouring pixels are alike.
            sample = np.nan_to_num(array[:100].astype(np.float32), posinf=0, neginf=0)
            last = sample.reshape(-1, side, side, 3)
            first = np.moveaxis(sample.reshape(-1, 3, side, side), 1, -1)
            planar = _roughness(first) < _roughness(last)
            return (3, side, side) if planar else (side, side, 3), planar
    raise InputError(
        f"{name} has the shape {list(array.shape)}. Give it as [N, H, W], as [N, H, W, C] or "
        "[N, C, H, W] with up to 4 channels, or as rows of flattened square images."
    )


def _roughness(images: np.ndarray) -> float:
    return float(sum(np.abs(np.diff(images, axis=axis)).sum() for axis in (1, 2)))


def _black_and_white(array: np.ndarray, name: str) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for chunk in _storage.chunks(array):
        values = array[chunk]
        if (values := values[np.isfinite(values)] if array.dtype.kind == "f" else values).size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    ranges = [(0, 1), (-1, 1), (0, 255), *[(0, 65535)] * (array.dtype.kind in "iu")]
    for black, white in ranges:
        slack = _SLACK * (white - black) if array.dtype.kind == "f" else 0
        # A few units either side of 0 are standardised values, not very dark bytes.
        is_bytes = white < 255 or low >= 0 or high > 128
        if black - slack <= low and high <= white + slack and is_bytes:
            return black, white
    raise InputError(
        f"{name} has values from {low:.4g} to {high:.4g}. Scale them to 0..1, -1..1 or 0..255."
    )
