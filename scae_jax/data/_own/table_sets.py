"""Tables that list image files, or that hold pixels."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data._config import Reading
from scae_jax.data._own import pixel_tables
from scae_jax.data._own.columns import FILES, INDICES, LABELS, Column, named_column, read_columns
from scae_jax.data._own.decoding import is_example
from scae_jax.data._own.folders import place_of, split_level
from scae_jax.data._own.labels import is_missing
from scae_jax.data._own.locating import locate
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import SPLITS, plain, some, splits_of
from scae_jax.data._own.numerals import is_numeral
from scae_jax.data._own.recordings import arff_columns
from scae_jax.data._own.selection import matching
from scae_jax.data._own.tables import Table, read_table, table_of

_MOST_TITLES = 10


def open_table(path: Path, reading: Reading) -> Table:
    if path.suffix.lower() == ".arff":
        return table_of(arff_columns(path), str(path))
    config = reading.config
    named = f"{config.image_column},{config.label_column},{config.split_column}".split(",")

    def find_start(rows: list[list[str]]) -> tuple[int, bool]:
        start, is_headed = _find_start({x for x in named if x.strip("0123456789")}, rows)
        return start, config.headings == "yes" if config.headings else is_headed

    return read_table(path, find_start)


def _find_start(named: set[str], rows: list[list[str]]) -> tuple[int, bool]:
    """Headings are known by name, or by standing above numbers or files without being one."""
    usual = collections.Counter(sum(map(bool, row)) for row in rows).most_common(1)[0][0]
    start = None
    for n, row in enumerate(rows[:_MOST_TITLES]):
        if any(map(is_example, row)):
            start = n if start is None else start
            break
        known = [
            x
            for x in row
            if x in named or x == "row" or FILES.fullmatch(plain(x)) or LABELS.fullmatch(plain(x))
        ]
        recurs = any(x in other for x in known for other in rows[n + 1 :] if other != row)
        if known and not recurs and 2 * len(row) > usual:
            return n, True
        if start is None and sum(map(bool, row)) >= max(usual - 1, min(usual, 2)):
            start = n
    first, others = rows[start or 0], rows[(start or 0) + 1 :]
    if any(map(is_example, first)):
        return start or 0, False

    def is_value(cell: str) -> bool:
        return is_example(cell) or is_numeral(cell)

    is_counting = len(first) > 2 and first == list(map(str, range(len(first))))
    return start or 0, is_counting or any(
        not is_missing(cell)
        and not is_example(cell)
        and (not is_numeral(cell) or is_example(below[0]))
        and all(map(is_value, below))
        for n, cell in enumerate(first)
        if (below := [row[n] for row in others if row[n:] and not is_missing(row[n])])
    )


def list_table(
    table: Table, root: Path, reading: Reading, split: str = "", known: Sequence[str] = ()
) -> Listing:
    """Files are sought from `root`. `split` is that of a table which holds only one.

    `known` are the headings of the values in training.
    """
    if listing := pixel_tables.list_pixels(table, reading, known):
        entries = [x._replace(split=x.split or split) for x in listing.entries]
        return dataclasses.replace(listing, entries=entries)
    if len(table.columns) > pixel_tables.MOST_OTHER_COLUMNS:
        raise InputError(f"{table.name} has {len(table.columns):,} columns, which are not pixels.")
    columns = [Column(x, n + 1, table.cells(n)) for n, x in enumerate(table.headings)]
    files = _file_column(columns, reading, table.name)
    if "" in files.cells:
        raise InputError(
            f"{table.place(files.cells.index(''))} names no file. Mend it or delete it."
        )
    others = [column for column in columns if column is not files]
    entries = read_columns(files.cells, others, reading, table.name)
    entries = locate(
        [x._replace(split=x.split or split) for x in entries], root, table.name, reading
    )
    return Listing(entries, root)


def settled(entries: Sequence[Entry], reading: Reading) -> list[Entry]:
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
    if text := reading.config.image_column:
        return named_column(columns, text, reading.field("image_column"), name)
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
    roots: dict[Path, Path], root: Path, splits: dict[Path, str], reading: Reading
) -> Listing:
    """`roots` has the folder in which each table's files are sought."""
    entries, arrays = list[Entry](), list[np.ndarray]()
    known = reading.model.columns if reading.model else ()
    for path in sorted(roots, key=lambda path: [*SPLITS, ""].index(splits.get(path, ""))):
        table = open_table(path, reading)
        own = list_table(table, roots[path], reading, splits.get(path, ""), known)
        known = known or own.columns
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
    if arrays:
        return Listing(entries, arrays=arrays, columns=known)
    return Listing(settled(entries, reading), root)


def _from(root: Path, path: Path) -> str:
    return Path(
        os.path.normpath(path.relative_to(root) if path.is_relative_to(root) else path)
    ).as_posix()
