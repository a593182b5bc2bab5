"""Finds the files that a table names."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path

from scae_jax import InputError
from scae_jax.data._config import Reading
from scae_jax.data._own.decoding import is_example
from scae_jax.data._own.folders import place_of
from scae_jax.data._own.manifest import Entry
from scae_jax.data._own.names import fold, is_derived, splits_of, words
from scae_jax.data._own.selection import walk

_DEEPEST = 4


def locate(entries: Sequence[Entry], root: Path, table: str, reading: Reading) -> list[Entry]:
    """With their paths from `root`. A file that is not found keeps its name, and is reported."""
    index: dict[str, list[str]] | None = None
    located, missing = [], 0
    for entry in entries:
        name = os.path.normpath(entry.name.replace("\\", "/")).replace(os.sep, "/")
        found = [x for x in (name, f"../{name}") if os.path.isfile(root / x)][:1]  # noqa: PTH113
        if not found:
            index = _index(root, name) if index is None else index
            found = _narrowed(_matches(index, name), entry, table)
            _refuse_doubtful(found, entry.name, root, table, reading)
        missing += not found
        located.append(entry._replace(name=found[0] if found else name))
    if missing == len(entries):
        raise InputError(
            f"{table} names images such as {entries[0].name}, but there is no such file in or "
            f"below {root}. Give their folder as {reading.field('path')} and the table as "
            f"{reading.field('labels')}, or name their column with {reading.field('image_column')}."
            " For rows of numbers, use configs/em_signals.py or configs/em_features.py."
        )
    return located


def _key(name: str) -> str:
    """7, 007 and 7.0 are one name."""
    return re.sub(r"(^|/)0*(\d+)(\.0)?$", r"\1\2", fold(name))


def _index(root: Path, example: str) -> dict[str, list[str]]:
    """Each image under every ending of its path, with its suffix and without."""
    above = re.match(r"(\.\./)*", example)[0]  # type: ignore[index]
    index = collections.defaultdict[str, list[str]](list)
    for name in sorted(filter(is_example, walk(root / above, _DEEPEST))):
        parts = (above + name).split("/")
        for tail in ("/".join(parts[n:]) for n in range(len(parts))):
            for key in (fold(tail), _key(tail.rpartition(".")[0])):
                index[key].append(above + name)
    return index


def _matches(index: dict[str, list[str]], name: str) -> list[str]:
    if re.match(r"/|[A-Za-z]:/", name):  # From another machine, where it lay under other folders.
        tails = (fold(name).split("/", n)[-1] for n in range(1, name.count("/") + 1))
        matches = ([file for file in index.get(tail, ()) if fold(file) == tail] for tail in tails)
        return next(filter(None, matches), [])
    found = index.get(_key(name), [])
    return [x for x in found if x.count("/") == name.count("/")] or found


def _narrowed(found: list[str], entry: Entry, table: str) -> list[str]:
    """Of files with one name, those in a folder of the row's split or class, and no masks."""
    split = entry.split or "".join(splits_of([Path(table).stem]).values())
    for fits in (
        lambda place: split in splits_of(place).values(),
        lambda place: set(entry.labels or ()) & set(place),
        lambda place: not any(map(is_derived, words(" ".join(place)))),
    ):
        found = [name for name in found if fits(place_of(name))] or found if found[1:] else found
    return found


def _refuse_doubtful(found: list[str], name: str, root: Path, table: str, reading: Reading) -> None:
    added = [folder for x in found[:1] for folder in place_of(x) if fold(folder) not in fold(name)]
    is_mask = any(is_derived(word) for folder in added for word in words(folder))
    if len(found) > 1 or is_mask:
        raise InputError(
            f"{name} in {table} may mean {' or '.join(str(root / x) for x in found[:3])}"
            f"{', which looks like a mask' * is_mask}. Write whole paths, or give the folder of "
            f"the images as {reading.field('path')} and the table as {reading.field('labels')}."
        )
