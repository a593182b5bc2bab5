"""Decodes image files into one array of a single size."""

import concurrent.futures
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from tqdm.auto import tqdm

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._custom.collection import LARGEST_PICTURE_PIXELS, Collection, Wanted, border
from scae_jax.data._custom.folders import Listing

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
_GREY_TOLERANCE = 3  # Lossy formats tint grey pixels a little.
_THREADS, _AT_ONCE = 4, 256
_TOO_LARGE = f"it has more than {LARGEST_PICTURE_PIXELS:,} pixels; scale it down"


def read_pictures(listing: Listing, wanted: Wanted) -> Collection:
    if wanted.channels not in (0, 1, 3):
        raise InputError(f"This model takes {wanted.channels} channels, so give it an array.")
    total, problems = len(listing.paths), dict[int, str]()

    def each(read: Callable[[Path], Any], rows: Sequence[int]) -> Iterator[tuple[int, Any]]:
        results = _in_threads(read, [listing.paths[row] for row in rows])
        for row, result in zip(rows, results, strict=True):
            if isinstance(result, str):
                problems[row] = f"{listing.paths[row]}: {result}"
            else:
                yield row, result

    sizes = dict(each(_upright_size, range(total)))
    wanted.settle(problems, total, final=False)
    size = wanted.size_for(*np.median(list(sizes.values()), axis=0))
    layers, rows = _storage.allocate((len(sizes), *size, 4)), list[int]()
    for row, pixels in each(functools.partial(_decode, size=size), list(sizes)):
        layers[len(rows)] = pixels
        rows.append(row)
    wanted.settle(problems, total)
    images = flatten_layers(layers[: len(rows)], wanted.channels)
    return Collection.of_rows(
        images, np.array(rows), listing.names, listing.labels, listing.is_test
    )


def _in_threads(read: Callable[[Path], Any], paths: list[Path]) -> Iterator[Any]:
    """Each file's result or, as text, what is wrong with it."""

    def attempt(path: Path) -> Any:
        try:
            return read(path) if path.is_file() else "there is no such file"
        except UnidentifiedImageError:
            return "it is not an image, or its header is damaged"
        except Image.DecompressionBombError:
            return _TOO_LARGE
        except Exception as error:  # Each decoder fails in its own way.
            return str(getattr(error, "strerror", None) or error)

    with (
        warnings.catch_warnings(action="ignore"),
        concurrent.futures.ThreadPoolExecutor(_THREADS) as threads,
        tqdm(total=len(paths), desc="Reading", delay=1, leave=False, disable=None) as bar,
    ):
        for start in range(0, len(paths), _AT_ONCE):
            yield from threads.map(attempt, paths[start : start + _AT_ONCE])
            bar.update(_AT_ONCE)


def _upright_size(path: Path) -> tuple[int, int]:
    with Image.open(path, formats=_FORMATS) as image:
        if image.width * image.height > LARGEST_PICTURE_PIXELS:
            raise ValueError(_TOO_LARGE)
        # Pillow turns a TIFF's size itself, and would decode a PNG to look for late EXIF.
        has_exif = image.format != "TIFF" and "exif" in image.info
        turned = has_exif and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if turned else (image.height, image.width)


def _decode(path: Path, size: tuple[int, int]) -> np.ndarray:
    """Red, green and blue, each multiplied by the opacity that follows them."""
    with Image.open(path, formats=_FORMATS) as opened:
        opened.draft(None, (4 * max(size), 4 * max(size)))
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        values = np.asarray(image)
        if not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinity")
        white = 65535 if image.mode.startswith("I;") or values.max() > 255 else 255
        white = 1 if image.mode == "F" and values.max() <= 1 else white
        image = Image.fromarray(np.rint(np.clip(values * (255 / white), 0, 255)).astype(np.uint8))
    return fit(np.asarray(image.convert("RGBA").convert("RGBa")), size)


def fit(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scales [H, W, C] to fit whole within `size`, and fills the rest with its border's colour."""
    if pixels.shape[:2] == size:
        return pixels
    scale = min(new / old for new, old in zip(size, pixels.shape, strict=False))
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    planes = (Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0))
    scaled = np.stack(
        [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes],
        -1,
    )
    canvas = np.full((*size, pixels.shape[2]), np.median(border(scaled), axis=0), np.uint8)
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    canvas[top : top + height, left : left + width] = scaled
    return canvas


def to_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """Grey as colour, or colour as grey."""
    if channels == images.shape[-1]:
        return images
    if channels == 3:
        return images.repeat(3, axis=-1)
    return np.asarray(np.rint(images @ _LUMINANCE[:, None]), np.uint8)


def flatten_layers(layers: np.ndarray, channels: int) -> np.ndarray:
    """Lays dark drawings on white and light ones on black. The whole set decides, not one image."""
    light, opacity, colored = 0.0, 0.0, False
    for chunk in _storage.chunks(layers):
        red, green, blue, alpha = np.moveaxis(layers[chunk], -1, 0).astype(np.int16)
        see_through = (alpha < 255).any(axis=(1, 2))
        light += (red + green + blue)[see_through].sum(dtype=float) / 3
        opacity += alpha[see_through].sum(dtype=float)
        colored |= max(np.abs(red - green).max(), np.abs(blue - green).max()) > _GREY_TOLERANCE

    def flatten(rows: np.ndarray) -> np.ndarray:
        paper = ~rows[..., 3:] if light < opacity / 3 else np.uint8(0)
        color = np.minimum(rows[..., :3], rows[..., 3:]) + paper
        return to_channels(color, channels or (3 if colored else 1))

    return _storage.take(layers, np.arange(len(layers)), flatten)
