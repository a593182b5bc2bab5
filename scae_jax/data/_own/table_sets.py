"""Tables that list image files, or that hold values."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scae_jax import InputError
from scae_jax.data._config import Reading
from scae_jax.data._own.columns import FILES, INDICES, Column, column_of, named, read_columns
from scae_jax.data._own.decoding import is_example
from scae_jax.data._own.folders import place_of, split_level
from scae_jax.data._own.headings import find_start
from scae_jax.data._own.locating import locate
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import SPLITS, plain, some, splits_of
from scae_jax.data._own.recordings import arff_columns
from scae_jax.data._own.selection import matching
from scae_jax.data._own.tables import Table, read_table, table_of
from scae_jax.data._own.value_tables import list_values

_MOST_COLUMNS = 5000


def open_table(path: Path, reading: Reading) -> Table:
    if path.suffix.lower() == ".arff":
        return table_of(arff_columns(path), str(path))
    return read_table(path, functools.partial(find_start, str(path), reading))


def _list_files(table: Table, root: Path, split: str, reading: Reading) -> list[Entry]:
    """They are sought from `root`. `split` is that of a table which holds only one."""
    if len(table.columns) > _MOST_COLUMNS:
        raise InputError(f"{table.name} has {len(table.columns):,} columns, which are not pixels.")
    columns = [column_of(table, n) for n in range(len(table.columns))]
    files = _file_column(columns, reading, table.name)
    if "" in files.cells:
        raise InputError(
            f"{table.place(files.cells.index(''))} names no file. Mend it or delete it."
        )
    others = [column for column in columns if column is not files]
    entries = read_columns(files.cells, others, reading, table.name)
    entries = [x._replace(split=x.split or split) for x in entries]
    return locate(entries, root, table.name, reading)


def _settled(entries: Sequence[Entry], reading: Reading) -> list[Entry]:
    """Those that the patterns leave, in the splits whose folders they lie in."""
    kept = set(matching([entry.name for entry in entries], reading))
    entries = [entry for entry in entries if entry.name in kept]
    places = [place_of(entry.name) for entry in entries]
    is_settled = reading.config.split_column or any(entry.split for entry in entries)
    if is_settled or not reading.needs_labels or (depth := split_level(places)) is None:
        return entries
    folders = ["".join(place[depth : depth + 1]) for place in places]
    splits = splits_of(folders)
    if others := [x.name for x, name in zip(entries, folders, strict=True) if name not in splits]:
        raise reading.ambiguous(
            f"Some files lie in {some(sorted(splits))}, and others do not: {some(others)}.",
            [
                ("split_column", "none", "ignores the folders"),
                ("exclude", "...", "leaves those out"),
            ],
        )
    reading.say(f"The folders {some(sorted(splits))} are the splits.")
    return [x._replace(split=splits[name]) for x, name in zip(entries, folders, strict=True)]


def _file_column(columns: list[Column], reading: Reading, name: str) -> Column:
    """That of names with an image's suffix; else that with a usual heading; else the first."""
    if reading.config.image_column:
        columns = found = named(columns, "image", name, reading)
    else:
        found = [x for x in columns if np.mean(list(map(is_example, x.cells[:1000]))) > 0.5]
    headed = [x for x in found or columns if FILES.fullmatch(plain(x.heading))]
    if len(headed) > 1 and not found:
        headed = [x for x in headed if plain(x.heading) not in ("id", "name")] or headed
    if len(found := headed or found) > 1:
        readings = [("image_column", column, f"for {some(column.cells)}") for column in found]
        raise reading.ambiguous(f"Several columns of {name} may name the images.", readings)
    indices = (x for x in columns if INDICES.fullmatch(plain(x.heading)))
    is_index = columns[0] in indices and len(columns) > 2 and columns[1].heading
    return found[0] if found else columns[bool(is_index)]


def list_tables(
    splits: dict[Path, str], root: Path, reading: Reading, *, are_inside: bool = True
) -> Listing:
    """`splits` has each table, and any split that it holds. One inside `root` lists from itself."""
    entries, arrays = list[Entry](), list[np.ndarray]()
    known = reading.model.columns if reading.model else ()
    for path in sorted(splits, key=lambda path: [*SPLITS, ""].index(splits[path])):
        table, folder = open_table(path, reading), path.parent if are_inside else root
        if not len(table):
            raise InputError(f"{path} has headings, but no rows.")
        own = list_values(table, reading, known)
        if entries and bool(own) != bool(arrays):
            raise InputError(f"Of {some(splits)}, some list files and some hold pixels.")
        if own:
            entries += [
                x._replace(name=str(row), split=x.split or splits[path])
                for row, x in enumerate(own.entries, len(entries))
            ]
            arrays, known = [*arrays, *own.arrays], known or own.columns
        else:
            listed = _list_files(table, folder, splits[path], reading)
            entries += [x._replace(name=_from(root, folder / x.name)) for x in listed]
    if arrays:
        return Listing(entries, arrays=arrays, columns=known)
    return Listing(_settled(entries, reading), root)


def _from(root: Path, path: Path) -> str:
    relative = path.relative_to(root) if path.is_relative_to(root) else path
    return Path(os.path.normpath(relative)).as_posix()
