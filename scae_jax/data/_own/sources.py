"""Makes one listing of whatever a path holds."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from scae_jax import InputError
from scae_jax.data._config import Reading
from scae_jax.data._own import manifest
from scae_jax.data._own.archives import list_arrays
from scae_jax.data._own.array_files import ARRAYS, open_arrays
from scae_jax.data._own.converters import refuse_convertible
from scae_jax.data._own.decoding import is_bare_picture, is_example
from scae_jax.data._own.folder_sets import list_folder
from scae_jax.data._own.labels import without_voids
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.scenes import open_scene
from scae_jax.data._own.table_sets import list_tables, open_table
from scae_jax.data._own.tables import TABLES, table_of


def list_source(path: Path, reading: Reading) -> Listing:
    listing = _of_path(path, reading)
    if listing.scene is not None:  # Its map has voids of its own.
        return listing
    return dataclasses.replace(listing, entries=without_voids(listing.entries, reading))


def _of_path(path: Path, reading: Reading) -> Listing:
    suffix, labels = path.suffix.lower(), Path(reading.config.labels).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.is_dir() and labels.suffix.lower() in TABLES:
        reading.refuse_fields("a table", "layout")
        return list_folder(path, reading, labels)
    if scene := open_scene(path, reading):
        return scene
    if reading.config.labels and (suffix not in ARRAYS or labels.suffix.lower() not in ARRAYS):
        raise InputError("data.labels is a .npy that goes with arrays, or a table for a folder.")
    if path.is_dir():
        return list_folder(path, reading)
    if suffix in ARRAYS:
        reading.refuse_fields("arrays", "include", "exclude", "layout")
        arrays = open_arrays(path)
        if reading.config.labels and reading.needs_labels:
            arrays["labels"] = next(iter(open_arrays(labels).values()))
        return list_arrays(arrays, str(path), reading)
    if suffix in TABLES:
        reading.refuse_fields("a table", "layout")
        return list_tables({path: ""}, path.parent, reading)
    if is_example(path.name) or is_bare_picture(path):
        return Listing([Entry(path.name)], path.parent)
    refuse_convertible(path)
    raise InputError(f"{path} is not a folder, an image, a table, or a .npy, .npz or .mat file.")


def list_manifest(path: Path, given: Any, reading: Reading) -> Listing:
    """`given` is a manifest's file, or its columns. `path` only says where the images are."""
    is_file = isinstance(given, str | os.PathLike)
    table = (
        open_table(Path(given).expanduser(), reading) if is_file else table_of(given, "manifest")
    )
    key, entries = manifest.from_table(table)
    if not entries:
        raise InputError(f"{table.name} lists no images.")
    if key == "file":
        return Listing(entries, path if path.is_dir() else path.parent)
    source = list_source(path, dataclasses.replace(reading, needs_labels=False))
    if not source.arrays:
        raise InputError(f"{table.name} lists rows, but {path} holds files. Head them with file.")
    return dataclasses.replace(source, entries=entries)
