"""Makes one listing of whatever a path holds."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

from scae_jax._errors import InputError
from scae_jax.data._config import NONE, Reading
from scae_jax.data._own import manifest
from scae_jax.data._own.archives import list_arrays
from scae_jax.data._own.array_files import ARRAYS, open_arrays
from scae_jax.data._own.decoding import is_bare_picture, is_picture
from scae_jax.data._own.folders import place_of, read_folders, without_masks
from scae_jax.data._own.labels import without_voids
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import SPLITS, counted, some, splits_of
from scae_jax.data._own.scenes import list_scene, scene_arrays
from scae_jax.data._own.selection import select_files
from scae_jax.data._own.table_sets import list_table, open_table, settled
from scae_jax.data._own.tables import TABLES, table_of

_UNDECODED = re.compile(r".*\.(hei[cf]|jxl|dcm|dng|cr[23]|nef|arw|exr|svg|eps|nii)", re.I)
_TO_ARRAYS = "python -c \"import {0}, numpy; numpy.savez('data.npz', {1})\""
_CONVERTERS = {
    "zip": "python -m zipfile -e '{}' unpacked",
    "tar tgz gz bz2 xz": "python -m tarfile -e '{}' unpacked",
    "h5 hdf5": _TO_ARRAYS.format("h5py", "**h5py.File('{}')"),
    "pt pth": _TO_ARRAYS.format("torch", "**torch.load('{}')"),
    "xlsx xls ods": "python -c \"import pandas; pandas.read_excel('{}').to_csv('data.csv')\"",
    "parquet": "python -c \"import pandas; pandas.read_parquet('{}').to_csv('data.csv')\"",
}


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
        _refuse_fields(reading, "a table", "layout")
        return _of_tables({labels: path}, path, {}, reading)
    may_be_scene = reading.example == "bands" and (suffix in ARRAYS or is_picture(path.name))
    if may_be_scene and (scene := list_scene(scene_arrays(path), str(path), reading)):
        return scene
    if reading.config.labels and (suffix not in ARRAYS or labels.suffix.lower() not in ARRAYS):
        raise InputError("data.labels is a .npy that goes with arrays, or a table for a folder.")
    if path.is_dir():
        return _of_folder(path, reading)
    if suffix in ARRAYS:
        _refuse_fields(reading, "arrays", "include", "exclude", "layout")
        arrays = open_arrays(path)
        if reading.config.labels and reading.needs_labels:
            arrays["labels"] = next(iter(open_arrays(labels).values()))
        return list_arrays(arrays, str(path), reading)
    if suffix in TABLES:
        _refuse_fields(reading, "a table", "layout")
        return _of_tables({path: path.parent}, path.parent, {}, reading)
    if is_picture(path.name) or is_bare_picture(path):
        return Listing([Entry(path.name)], path.parent)
    for suffixes, line in _CONVERTERS.items():
        if suffix[1:] in suffixes.split():
            raise InputError(f"{path} must be converted first:\n  {line.format(path)}")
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


def _of_folder(folder: Path, reading: Reading) -> Listing:
    files = select_files(folder, reading)
    is_image = [is_picture(name) or is_bare_picture(folder / name) for name in files]
    names = [name for name, chosen in zip(files, is_image, strict=True) if chosen]
    others = [name for name, chosen in zip(files, is_image, strict=True) if not chosen]
    is_open = not reading.config.layout and (reading.needs_labels or not names)
    if is_open and (tables := _usual_tables(others, bool(names))):
        roots = {folder / name: (folder / name).parent for name in tables}
        splits = {folder / name: split for name, split in tables.items()}
        try:
            return _with_folders(_of_tables(roots, folder, splits, reading), names, reading)
        except InputError as error:
            unless = (
                f"If no table lists the data, set {reading.field('exclude', ','.join(tables))}."
            )
            raise InputError(f"{error}\n{unless}") from None
    if not names:
        holds = f"only other files, such as {some(others)}" if others else "no files"
        advice = " To read a table or an array, name that file." * bool(others)
        raise InputError(f"{folder} has no images that Pillow opens: it has {holds}.{advice}")
    if undecoded := list(filter(_UNDECODED.fullmatch, others)):
        reading.warn(f"Left out images that Pillow cannot open: {some(undecoded)}. Convert them.")
    if others := [name for name in others if not _UNDECODED.fullmatch(name)]:
        reading.say(f"Left out what is not an image: {some(others)}.")
    if not reading.needs_labels:
        return Listing(list(map(Entry, names)), folder)
    if tables_here := [name for name in others if name.lower().endswith(TABLES[:3])]:
        reading.warn(
            f"No table is read ({some(tables_here)}). If one lists the labels of all images, "
            f"name it with {reading.field('labels')}."
        )
    _refuse_fields(reading, "a folder", "image_column", "split_column", "label_separator", "shape")
    entries = read_folders(without_masks(names, reading), reading)
    for column, blank in ("label_column", {"labels": None}), ("group_column", {"group": ""}):
        if getattr(reading.config, column) == NONE:
            entries = [entry._replace(**blank) for entry in entries]
        else:
            _refuse_fields(reading, "a folder", column)
    return Listing(entries, folder)


def _usual_tables(files: list[str], has_images: bool) -> dict[str, str]:
    """With their splits: Hugging Face's metadata, one in each split's folder, or one for each."""
    tables = [name for name in files if name.lower().endswith(TABLES[:3])]
    folders = splits_of(folder for name in tables for folder in place_of(name))
    inside = {name: folders.get("".join(place_of(name)[-1:]), "") for name in tables}
    if metadata := [name for name in tables if Path(name).stem.lower() == "metadata"]:
        return {name: inside[name] for name in metadata}
    held = [name for name in tables if inside[name]]
    if held and len(held) == len({place_of(name) for name in held}) and has_images:
        return {name: inside[name] for name in held}
    tables = [name for name in files if name.lower().endswith(TABLES) and "/" not in name]
    named = splits_of(Path(name).stem for name in tables)
    found = {name: named[Path(name).stem] for name in tables if Path(name).stem in named}
    return found if "train" in found.values() and len(set(found.values())) == len(found) else {}


def _of_tables(
    roots: dict[Path, Path], root: Path, splits: dict[Path, str], reading: Reading
) -> Listing:
    """`roots` has the folder in which each table's files are sought."""
    entries, arrays = list[Entry](), list[Any]()
    for path in sorted(roots, key=lambda path: [*SPLITS, ""].index(splits.get(path, ""))):
        own = list_table(open_table(path, reading), roots[path], reading, splits.get(path, ""))
        if entries and bool(own.arrays) != bool(arrays):
            raise InputError(f"Of {some(roots)}, some list files and some hold pixels.")
        first = len(entries)
        for entry in own.entries:
            name = (
                str(first + int(entry.name))
                if own.arrays
                else _from(root, roots[path] / entry.name)
            )
            entries.append(entry._replace(name=name))
        arrays += own.arrays
    return Listing(entries, arrays=arrays) if arrays else Listing(settled(entries, reading), root)


def _from(root: Path, path: Path) -> str:
    return Path(
        os.path.normpath(path.relative_to(root) if path.is_relative_to(root) else path)
    ).as_posix()


def _with_folders(listing: Listing, names: list[str], reading: Reading) -> Listing:
    """Tables that only list a folder's files leave the classes to its folders."""
    if listing.root is None:
        return listing
    entries = listing.entries
    if left := sorted(set(names) - {entry.name for entry in entries}):
        reading.warn(f"Left out {counted(len(left), 'image')} that no table lists: {some(left)}.")
    if reading.config.label_column or any(entry.labels is not None for entry in entries):
        return listing
    labels = {x.name: x.labels for x in read_folders([entry.name for entry in entries], reading)}
    return Listing(
        [entry._replace(labels=labels.get(entry.name)) for entry in entries], listing.root
    )


def _refuse_fields(reading: Reading, kind: str, *fields: str) -> None:
    for field in fields:
        if getattr(reading.config, field):
            raise InputError(f"{reading.field(field)} means nothing for {kind}. Leave it out.")
