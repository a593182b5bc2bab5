"""Which columns of a table, or arrays of an archive, hold the labels, splits and groups."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from scae_jax import InputError
from scae_jax.data._config import NONE, Reading
from scae_jax.data._own import labels
from scae_jax.data._own.decoding import is_example
from scae_jax.data._own.manifest import Entry, Labels
from scae_jax.data._own.names import TRAIN, plain, some, splits_of, take_split, words
from scae_jax.data._own.tables import Table

FILES = re.compile(r"(image|img|file|photo|picture)_?(file)?(name|path|id)?s?|path|name|id")
LABELS = re.compile(r"(label|class|category|target)(name|id)?|labels|classes|targets|tags?")
INDICES = re.compile(r"|unnamed\d*|index")
_OWNERS = "group", "patient", "subject", "participant", "writer", "object"
_RECORDINGS = "session", "recording", "record", "rec", "run", "trial", "sourcefile", "file"
NO_LABELS = re.compile(
    rf"{INDICES.pattern}|ids?|paths|notes?|comments?|caption|text|description|width|height|size"
    r"|(center|centre)?[xy](min|max|\d)?"
)


class Column(NamedTuple):
    heading: str
    number: int  # From 1.
    cells: Sequence[str]

    def __str__(self) -> str:
        return self.heading or str(self.number)


def column_of(table: Table, n: int) -> Column:
    return Column(table.headings[n], n + 1, table.cells(n))


def named(columns: Sequence[Column], role: str, name: str, reading: Reading) -> list[Column]:
    """Those that the role's field lists, by headings or numbers, as in age,3..62."""
    field, text = reading.field(f"{role}_column"), getattr(reading.config, f"{role}_column")

    def place(key: str) -> int:
        ranks = [
            (x.heading == key, str(x.number) == key, plain(x.heading) == plain(key) != "")
            for x in columns
        ]
        if not any(map(any, ranks)):
            known = some([repr(str(column)) for column in columns] or ["no others"], 12)
            raise InputError(f"{field} is {key!r}, but {name} has no such column. It has {known}.")
        return ranks.index(max(ranks))

    is_one = any(column.heading == text for column in columns)
    parts = [[text]] if is_one else [part.split("..") for part in text.split(",")]
    spans = ([place(key.strip()) for key in part] for part in parts)
    return [column for ends in spans for column in columns[min(ends) : max(ends) + 1]]


def given_roles(columns: Sequence[Column], reading: Reading, name: str) -> dict[str, list[Column]]:
    return {
        role: [] if text == NONE else named(columns, role, name, reading)
        for role in ("label", "split", "group")
        if (text := getattr(reading.config, f"{role}_column"))
    }


def read_columns(
    names: Sequence[str], columns: Sequence[Column], reading: Reading, source: str
) -> list[Entry]:
    """`columns` are all but that of the images, which have these `names`."""
    if not reading.needs_labels:
        return list(map(Entry, names))
    roles = given_roles(columns, reading, source)

    def free() -> list[Column]:
        taken = {column.number for own in roles.values() for column in own}
        return [x for x in columns if x.number not in taken and any(x.cells)]

    headed = headed_labels(free(), [column.heading for column in columns])
    if "split" not in roles:
        roles["split"] = _split_columns([x for x in free() if x not in headed], reading, source)
    if "group" not in roles:
        marks = [] if headed or "label" in roles else _marks(free())
        roles["group"] = _group_columns([x for x in free() if x not in marks or not marks[2:]])
    if "label" not in roles:
        roles["label"] = _label_columns(headed, free(), reading, source)
    for role, own in roles.items():
        if own:
            reading.say(f"In {source}, the {role}s are in {some(map(repr, map(str, own)))}.")
    if unused := free():
        may_be_values = reading.example != "image" and not all(map(_is_id, unused))
        tell = reading.warn if may_be_values else reading.say
        tell(f"In {source}, {some(map(repr, map(str, unused)), 6)} is not used.")

    blank = [""] * len(names)
    found = _labels(roles["label"], reading, source) or [None] * len(names)
    splits = _splits(roles["split"], names, reading, source) or blank
    cells = roles["group"][0].cells if roles["group"] else blank
    group_names = ["" if labels.is_missing(cell) else cell for cell in cells]
    return list(map(Entry, names, found, splits, group_names))


def headed_labels(columns: list[Column], headings: list[str]) -> list[Column]:
    """`y` is a coordinate if the table's `headings` have `x`, and a class among other marks."""
    headed = [column for column in columns if LABELS.fullmatch(plain(column.heading))]
    ys = [column for column in columns if plain(column.heading) == "y"]
    return headed or ([] if not ys or "x" in map(plain, headings) or _marks(columns)[1:] else ys)


def has_a_role(column: Column, headings: list[str]) -> bool:
    """Whether its heading says that it names, classifies, splits or groups the rows."""
    heading = plain(column.heading)
    if (kind := _kind_of_group(heading)) in _RECORDINGS:  # A count of `runs` is a feature.
        return heading != f"{kind}s" and _may_be_labels(column)
    is_name = kind or _is_id(column) or FILES.fullmatch(heading)
    is_split = heading in ("split", "fold") or _is_flag(column)
    return bool(is_name or is_split or headed_labels([column], headings))


def _kind_of_group(heading: str) -> str:
    """Such as "patient", for `Patient ID`. Empty if it heads no groups."""
    kind = re.sub("s?(ids?|names?|number|num|no|index|idx)?$", "", plain(heading), count=1)
    return kind if kind in (*_OWNERS, *_RECORDINGS) else ""


def _is_flag(column: Column) -> bool:
    return words(column.heading)[:1] == ["is"] and bool(take_split(column.heading)[0])


def _is_id(column: Column) -> bool:
    is_index = INDICES.fullmatch(plain(column.heading)) and (column.heading or column.number == 1)
    return bool(is_index) or words(column.heading)[-1:] == ["id"]


def _marks(columns: list[Column]) -> list[Column]:
    """Those that may each be a class, whatever they are called."""
    return [x for x in columns if x.heading and labels.are_marks(x.cells)]


def _group_columns(columns: list[Column]) -> list[Column]:
    """That of the widest kind. Recordings are groups if there are several, of several rows."""
    found = {_kind_of_group(column.heading): column for column in columns}
    kinds = [x for x in _OWNERS if x in found]
    kinds += [
        x for x in _RECORDINGS if x in found and 1 < len(set(found[x].cells)) < len(found[x].cells)
    ]
    return [found[kind] for kind in kinds[:1]]


def _split_columns(columns: list[Column], reading: Reading, source: str) -> list[Column]:
    def names_splits(column: Column) -> bool:
        distinct = set(column.cells) - {""}
        return len(distinct) < 9 and all(take_split(cell)[0] for cell in distinct)

    found = [x for x in columns if plain(x.heading) == "split"]
    found = found or list(filter(names_splits, columns))
    if len(found) > 1:
        readings = [("split_column", column, "") for column in found]
        raise reading.ambiguous(f"Several columns of {source} name splits.", readings)
    return found or list(filter(_is_flag, columns))


def _splits(
    columns: list[Column], names: Sequence[str], reading: Reading, source: str
) -> list[str]:
    if not columns:
        return []
    flags = splits_of(column.heading for column in columns if labels.are_marks(column.cells))
    if len(flags) == len(columns):
        rest = "test" if TRAIN in flags.values() else TRAIN
        marked = labels.from_marks({column.heading: column.cells for column in columns}, source)
        return [flags[own[0]] if own else rest for own in marked]
    known = splits_of(columns[0].cells)
    for name, cell in zip(names, columns[0].cells, strict=True):
        if cell not in known:
            raise InputError(
                f"{source} gives {name} the split {cell!r}. Write train, validation or test, or "
                f"set {reading.field('split_column', NONE)}."
            )
    return [known[cell] for cell in columns[0].cells]


def _label_columns(
    headed: list[Column], free: list[Column], reading: Reading, source: str
) -> list[Column]:
    """That with a usual heading; else the only one that can hold classes; else one for each."""
    found = list(filter(_may_be_labels, headed))
    if not found:
        free = [x for x in free if _may_be_labels(x) and len(set(x.cells)) < len(x.cells)]
        found = [x for x in free if not NO_LABELS.fullmatch(plain(x.heading)) or not x.heading]
        if found and _marks(found) == found and len(marks := _marks(free)) > 1:
            return marks
        found = [x for x in found if len(set(x.cells)) > 1] or found
    if len(found) < 2:
        return found
    if len({*zip(*(x.cells for x in found), strict=True)}) == min(len(set(x.cells)) for x in found):
        # Numbers and names of the same classes.
        return [min(found, key=lambda column: labels.as_number(column.cells[0]) is not None)]
    readings: list[tuple[str, object, str]] = [
        ("label_column", x, f"for {some(dict.fromkeys(x.cells))}") for x in found[:12]
    ]
    marks = [column for column in found if labels.are_marks(column.cells)]
    several = ",".join(map(str, marks if len(marks) > 1 else found[:2]))
    readings += [("label_column", several, "for the labels of several columns")]
    readings += [("label_column", NONE, "for no labels")]
    raise reading.ambiguous(f"Several columns of {source} may hold the labels.", readings)


def _may_be_labels(column: Column) -> bool:
    """Neither files nor measurements."""
    distinct = set(column.cells)
    fractions = [x for x in map(labels.as_number, distinct) if x is not None and not x.is_integer()]
    return 2 * len(fractions) < len(column.cells) and not all(map(is_example, distinct))


def _labels(columns: list[Column], reading: Reading, source: str) -> list[Labels]:
    if len(columns) > 1 and all(labels.are_marks(column.cells) for column in columns):
        return labels.from_marks({str(column): column.cells for column in columns}, source)
    each = [labels.from_cells(column.cells, column.heading, reading) for column in columns]
    known = ([own for own in row if own is not None] for row in zip(*each, strict=True))
    return [tuple(dict.fromkeys(sum(row, ()))) if row else None for row in known]
