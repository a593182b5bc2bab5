"""Decodes one image file, in the values that it stores."""

import contextlib
import io
import os
import re
import sys
import warnings
from pathlib import Path
from typing import IO

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

from scae_jax.data._layouts import named
from scae_jax.data._own.recordings import is_recording
from scae_jax.data._resizing import Pixels, Size, pixels_of, resized_planes

LARGEST_PIXELS = 64_000_000
TOO_LARGE = f"it has more than {LARGEST_PIXELS:,} pixels; scale it down"
# Pillow only recognises these, or hands them to another program.
_UNDECODED = "BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"

File = Path | bytes


def is_picture(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    kind = Image.registered_extensions().get(dot + suffix.lower())
    return kind == "MPO" or (kind in Image.OPEN and kind not in _UNDECODED)


def is_example(name: str) -> bool:
    """Whether a file of this name holds one example."""
    return is_picture(name) or is_recording(name)


def is_bare_picture(path: Path) -> bool:
    """An image that was saved without a suffix."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        return not path.suffix and path.is_file() and bool(size_of(path))
    return False


def size_of(file: File) -> Size:
    """Upright, from the header alone."""
    with _opened(file) as stream:
        if bands := _as_bands(stream):
            return named(bands[1], bands[0].shape).image_shape[:2]
        image = _picture(stream)
        # Pillow turns a TIFF's size itself, and would decode a PNG to look for late EXIF.
        has_exif = image.format != "TIFF" and "exif" in image.info
        turned = has_exif and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if turned else (image.height, image.width)


def decode(
    file: File, size: Size, *, crop: bool = False, upright: bool = True, indices: bool = False
) -> Pixels:
    """One image, brought to `size`. `indices` gives a palette's numbers, and not its colours."""

    def loaded(image: Image.Image) -> Image.Image:
        if not crop:
            image.draft(None, (4 * max(size),) * 2)  # A JPEG is decoded at a fraction of its size.
        image.load()
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        return image

    with _opened(file) as stream:
        if bands := _as_bands(stream):
            values = named(bands[1], bands[0].shape).arrange(bands[0].asarray())
            return _finite(pixels_of(values, size, crop, False))
        image = _picture(stream)
        if low_tiles := _low_byte_tiles(image):
            values = np.asarray(loaded(image)).astype(np.uint16) << 8
            image = _picture(stream)
            image.tile = low_tiles  # type: ignore[attr-defined]
            values |= np.asarray(loaded(image))
            return pixels_of(values[None], size, crop, image.mode == "RGBA")
        image = loaded(image)
    if image.mode.startswith(("I", "F")) or (indices and image.mode == "P"):
        return _finite(pixels_of(np.asarray(image)[None, ..., None], size, crop, False))
    if image.has_transparency_data:
        image = (image if image.mode == "RGBA" else image.convert("RGBA")).convert("RGBa")
    elif image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    if (image.height, image.width) == size:
        values = np.atleast_3d(np.asarray(image))
    else:
        values = resized_planes(map(image.getchannel, range(len(image.mode))), size, crop)
    colors, alpha = values[None, ..., :3], values[None, ..., 3:]
    is_grey = (colors == colors[..., :1]).all()
    opacity = alpha / np.float32(255) if (alpha < 255).any() else None
    return Pixels(colors[..., :1] if is_grey else colors, opacity)


def _finite(pixels: Pixels) -> Pixels:
    if not np.isfinite(pixels.values).all():
        raise ValueError("it holds NaN or infinity")
    return pixels


class _BoundedFile(io.BufferedReader):
    """Pillow asks for as many bytes as a damaged header claims, and Python would set them aside."""

    def read(self, size: int | None = -1, /) -> bytes:
        is_large = size is not None and size > 2**20
        return super().read(min(size or 0, os.fstat(self.fileno()).st_size) if is_large else size)


def _opened(file: File) -> IO[bytes]:
    return io.BytesIO(file) if isinstance(file, bytes) else _BoundedFile(io.FileIO(file))


def _picture(stream: IO[bytes]) -> Image.Image:
    Image.init()
    stream.seek(0)
    image = Image.open(
        stream, formats=["PNG", "JPEG", *(x for x in Image.ID if x not in _UNDECODED)]
    )
    if image.width * image.height > LARGEST_PIXELS:
        raise ValueError(TOO_LARGE)
    return image


def _as_bands(stream: IO[bytes]) -> tuple[tifffile.TiffPageSeries, str] | None:
    """A TIFF of which Pillow would lose bands or precision, with its axes."""
    if stream.read(4) not in _TIFF_STARTS:
        return None
    stream.seek(0)
    series = tifffile.TiffFile(stream).series[0]
    page, axes = series.keyframe, series.axes.translate(str.maketrans("YXS", "HWC"))
    if axes not in ("HW", "HWC", "CHW"):
        raise ValueError(
            f"it is a stack of shape {list(series.shape)}, which may be pages or bands; save "
            "bands with tifffile.imwrite(name, hwc, photometric='minisblack', "
            "planarconfig='contig')"
        )
    colours = {0: 1, 1: 1, 3: 1, 5: 4}.get(page.photometric, 3)
    has_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != 0
    is_plain = page.samplesperpixel == colours + has_alpha and len(series.pages) == 1
    if is_plain and (series.dtype.kind in "bu" or (colours == 1 and series.dtype == "f4")):
        return None
    if series.size > 4 * LARGEST_PIXELS:
        raise ValueError(TOO_LARGE)
    return series, axes


def _low_byte_tiles(image: Image.Image) -> list[object]:
    """Of 16-bit colour Pillow keeps the high bytes. In the other byte order it keeps the rest."""
    tiles = []
    for tile in getattr(image, "tile", ()):
        mode, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else [tile.args]
        if not (found := re.fullmatch("(RGB[AX]?;16)([BLN])", str(mode))):
            return []
        is_big = found[2] == "B" or (found[2] == "N" and sys.byteorder == "big")
        mode = found[1] + ("L" if is_big else "B")
        tiles.append(tile._replace(args=(mode, *rest) if isinstance(tile.args, tuple) else mode))
    return tiles
