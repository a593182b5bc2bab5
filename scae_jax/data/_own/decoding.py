"""Decodes one image file, in the values that it stores."""

import contextlib
import io
import os
import re
import sys
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from scae_jax.data._layouts import named
from scae_jax.data._missing import is_missing, parse_no_data, with_gaps
from scae_jax.data._own.recordings import is_recording
from scae_jax.data._preparation import Preparation
from scae_jax.data._resizing import Pixels, Size, padded, pixels_of, resized, resized_planes

LARGEST_PIXELS = 64_000_000
TOO_LARGE = f"it has more than {LARGEST_PIXELS:,} pixels; scale it down"
# Pillow only recognises these, or hands them to another program.
_UNDECODED = "BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"
_BYTE_BANDS = "L", "LA", "RGB", "RGBA", "CMYK"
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


def no_data_of(file: File) -> tuple[float, ...]:
    """What a GeoTIFF declares."""
    with _opened(file) as stream:
        tiff = _tiff(stream)
        declared = tiff.pages.first.tags.valueof("GDAL_NODATA", "") if tiff else ""
    return parse_no_data(declared.replace(",", "."))


def decode_for(file: File, preparation: Preparation) -> Pixels:
    is_current, is_image = preparation.edition > 1, preparation.example == "image"
    pixels = decode(
        file,
        size_of(file) if preparation.pads else preparation.image_shape[:2],
        crop=preparation.crops,
        draft=is_current or not preparation.crops,
        bands=is_current and not is_image,
        no_data=preparation.no_data + no_data_of(file) if is_current else (),
    )
    return padded(pixels, preparation.image_shape[:2])


def decode(
    file: File,
    size: Size,
    *,
    crop: bool = False,
    draft: bool = False,
    upright: bool = True,
    indices: bool = False,
    bands: bool = False,
    no_data: tuple[float, ...] = (),
) -> Pixels:
    """One image, brought to `size`. With `draft`, a JPEG is decoded at a fraction of its own.

    `indices` gives a palette's numbers, and not its colours. `bands` takes the channels as
    measurements, with NaN for `no_data`, which in a picture is black.
    """

    def loaded(image: Image.Image) -> Image.Image:
        if draft:
            image.draft(None, (4 * max(size),) * 2)
        image.load()
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        return image

    def finished(values: np.ndarray, has_alpha: bool) -> Pixels:
        if bands:
            values = _unmasked(values) if has_alpha else values
            return Pixels(resized(with_gaps(values, no_data), size))
        if no_data and not (missing := is_missing(values, no_data)).all():
            lightest = values[~missing].max()
            darkest = values.min((1, 2), keepdims=True, where=~missing, initial=lightest)
            values = np.where(missing, darkest, values) if values.itemsize > 1 else values
        pixels = pixels_of(values, size, crop, has_alpha)
        if not np.isfinite(pixels.values).all():
            raise ValueError("it holds NaN or infinity")
        return pixels

    with _opened(file) as stream:
        if tiff := _as_bands(stream):
            series, axes, has_alpha = tiff
            return finished(named(axes, series.shape).arrange(series.asarray()), has_alpha)
        image = _picture(stream)
        if low_tiles := _low_byte_tiles(image):
            values = np.asarray(loaded(image)).astype(np.uint16) << 8
            image = _picture(stream)
            image.tile = low_tiles  # type: ignore[attr-defined]
            values |= np.asarray(loaded(image))
            return finished(values[None], image.mode == "RGBA")
        image = loaded(image)
    is_as_stored = (indices and image.mode == "P") or (bands and image.mode in _BYTE_BANDS)
    if is_as_stored or image.mode.startswith(("I", "F")):
        return finished(np.atleast_3d(np.asarray(image))[None], image.mode in ("LA", "RGBA"))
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


def _unmasked(values: np.ndarray) -> np.ndarray:
    """Writers tag any fourth band as opacity. It is one only if it is all or nothing."""
    bands, last = values[..., :-1], values[..., -1:]
    if not np.isin(last, (0, 1 if last.dtype.kind == "f" else np.iinfo(last.dtype).max)).all():
        return values
    return bands if last.all() else np.where(last, bands, np.float32(np.nan))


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
    formats = ["PNG", "JPEG", *(x for x in Image.ID if x not in _UNDECODED)]
    image = Image.open(stream, formats=formats)
    if image.width * image.height > LARGEST_PIXELS:
        raise ValueError(TOO_LARGE)
    return image


def _tiff(stream: IO[bytes]) -> Any:
    if stream.read(4) not in _TIFF_STARTS:
        return None
    import tifffile  # Slow to import.

    stream.seek(0)
    return tifffile.TiffFile(stream)


def _as_bands(stream: IO[bytes]) -> tuple[Any, str, bool] | None:
    """A TIFF of which Pillow would lose bands or precision, its axes, and whether it has alpha."""
    if (tiff := _tiff(stream)) is None:
        return None
    series = tiff.series[0]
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
    is_packed_colour = axes == "HWC" and colours > 1
    types = ("u2", "u4", "f4") if axes == "HW" else ("u2",) * is_packed_colour
    if is_plain and series.dtype in ("?", "u1", *types):
        return None
    if series.size > 4 * LARGEST_PIXELS:
        raise ValueError(TOO_LARGE)
    return series, axes, is_plain and has_alpha and series.dtype.kind == "u"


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
