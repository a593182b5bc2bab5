"""The manifest: for each image, its file or row, its labels, its split and its group."""

import collections
import contextlib
import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scae_jax import InputError
from scae_jax.data._config import Reading
from scae_jax.data._own.names import SPLITS, plain, some, splits_of
from scae_jax.data._own.tables import Table

Labels = tuple[str, ...] | None  # None if they are unknown, and empty if no class is there.
_NO_CLASS = "[]"
_FORMULA = re.compile(r"'*(\s*[=+@]|\s*-(?!\d+$)|[\t\r\n])")


class Entry(NamedTuple):
    name: str  # Its file, from the listing's root; or its row, from 0.
    labels: Labels = None
    split: str = ""
    group: str = ""


@dataclasses.dataclass(frozen=True)
class Listing:
    """A manifest, with where its images are."""

    entries: list[Entry]
    root: Path | None = None
    arrays: Sequence[np.ndarray] = ()  # Without a root. Their rows are counted through all of them.
    scene: np.ndarray | None = None  # [H, W, C], if the rows are its pixels.
    columns: tuple[str, ...] = ()  # The headings of the values, if a table of them has some.
    no_data: tuple[float, ...] = ()  # The values that a scene's file declares as such.


def merged(entries: Iterable[Entry]) -> list[Entry]:
    """An image that is listed again has all of its labels, and stays in the first of the splits."""
    found: dict[str, Entry] = {}
    for entry in entries:
        if first := found.get(entry.name):
            known = [x for x in (first.labels, entry.labels) if x is not None]
            labels = tuple(dict.fromkeys(sum(known, ()))) if known else None
            split = min(first.split, entry.split, key=[*SPLITS, ""].index)
            entry = Entry(entry.name, labels, split, first.group or entry.group)
        found[entry.name] = entry
    return list(found.values())


def each_file_once(listing: Listing, reading: Reading) -> Listing:
    """A file that is listed or linked again is one image."""
    firsts, entries = dict[object, str](), []
    for entry in listing.entries if listing.root else ():
        with contextlib.suppress(OSError, ValueError):  # It is reported when it is decoded.
            status = Path(listing.root or "", entry.name).stat()
            identity = (status.st_dev, status.st_ino) if status.st_ino else entry.name
            entry = entry._replace(name=firsts.setdefault(identity, entry.name))
        entries.append(entry)
    splits = collections.Counter(name for name, _ in {(x.name, x.split) for x in entries})
    if astride := sorted(name for name, count in splits.items() if count > 1):
        reading.warn(
            "A file that is in two splits stays only in the first of train, validation and test: "
            f"{some(astride)}."
        )
    return dataclasses.replace(listing, entries=merged(entries or listing.entries))


def as_columns(entries: Sequence[Entry], key: str) -> dict[str, list[str]]:
    """An image with several labels has a row for each. `key` is "file" or "row"."""
    rows = [
        (entry.name, label, entry.split, entry.group)
        for entry in entries
        for label in ([""] if entry.labels is None else entry.labels or [_NO_CLASS])
    ]
    return {
        name: [row[n] for row in rows] for n, name in enumerate((key, "label", "split", "group"))
    }


def as_csv(columns: Mapping[str, Iterable[object]]) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = io.StringIO()
    rows = zip(*([name, *cells] for name, cells in columns.items()), strict=True)
    csv.writer(text).writerows(
        ["'" * bool(isinstance(x, str) and _FORMULA.match(x)) + str(x) for x in row] for row in rows
    )
    return text.getvalue()


def from_table(table: Table) -> tuple[str, list[Entry]]:
    """Whether it lists each "file" or "row", and its entries. Every cell is taken as it stands."""

    def unescaped(cell: str) -> str:
        return cell.removeprefix("'") if table.lines is not None and _FORMULA.match(cell) else cell

    columns = {plain(x): list(map(unescaped, table.cells(n))) for n, x in enumerate(table.headings)}
    key = next((name for name in ("file", "row") if name in columns), None)
    if key is None:
        raise InputError(
            f"{table.name} is no manifest: it needs a column headed file or row, and may have "
            "label, split and group. scae-jax inspect writes one."
        )
    blank = [""] * len(table)
    names, groups = columns[key], columns.get("group", blank)
    labels, splits = columns.get("label", blank), columns.get("split", blank)
    known = splits_of(splits) | {"": ""}
    for row, (name, split) in enumerate(zip(names, splits, strict=True)):
        if not name or (key == "row" and not re.fullmatch(r"\d{1,12}(\.0)?", name)):
            raise InputError(f"{table.place(row)} names no {key}. Mend it or delete it.")
        if split not in known:
            raise InputError(f"{table.place(row)} has the split {split!r}. Use {some(SPLITS)}.")
    return key, merged(
        Entry(
            name if key == "file" else str(int(float(name))),
            None if not label else () if label == _NO_CLASS else (label,),
            known[split],
            group,
        )
        for name, label, split, group in zip(names, labels, splits, groups, strict=True)
    )
