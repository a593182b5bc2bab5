"""Opens the files that hold scenes and their maps: arrays, pictures such as GeoTIFFs, and ENVI."""

import warnings
from pathlib import Path

import numpy as np

from scae_jax import InputError
from scae_jax.data._missing import parse_no_data
from scae_jax.data._own.array_files import ARRAYS, open_arrays
from scae_jax.data._own.decoding import decode, is_picture, no_data_of, size_of
from scae_jax.data._own.pictures import attempt

Declared = tuple[float, ...]  # The values that a file says mean no data.


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in ARRAYS or is_picture(path.name) or bool(_envi_header(path))


def open_raster(path: Path, as_bands: bool) -> tuple[dict[str, np.ndarray], Declared]:
    """The arrays of a file, or its one [H, W, C]."""
    if path.suffix.lower() in ARRAYS:
        return open_arrays(path), ()

    def read(file: Path) -> tuple[np.ndarray, Declared]:
        if not is_picture(file.name) and (header := _envi_header(file)):
            return _read_envi(header, file)
        return decode(file, size_of(file), indices=True, bands=as_bands).values[0], no_data_of(file)

    if isinstance(found := attempt(read, path), str):
        raise InputError(f"Cannot read {path}: {found}.")
    return {path.stem: found[0]}, found[1]


def _envi_header(path: Path) -> Path | None:
    names = (name + suffix for name in (path.name, path.stem) for suffix in (".hdr", ".HDR"))
    return next((x for name in names if (x := path.parent / name).is_file()), None)


def _read_envi(header: Path, named: Path) -> tuple[np.ndarray, Declared]:
    from spectral.io import envi  # Slow to import.

    try:
        with warnings.catch_warnings(action="ignore"):
            image = envi.open(str(header), None if named == header else str(named))
    except envi.EnviDataFileNotFoundError:
        raise ValueError("its ENVI data file is not beside it, under the same name") from None
    if not image.using_memmap:
        raise ValueError("its ENVI data file is shorter than the header says")
    return image.open_memmap(), parse_no_data(image.metadata.get("data ignore value", ""))
