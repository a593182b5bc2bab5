"""Tables with a row of values for each image."""

import collections
import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._config import NONE, Reading
from scae_jax.data._layouts import parse_shape
from scae_jax.data._own.columns import LABELS, Column, named_column, read_columns
from scae_jax.data._own.decoding import is_picture
from scae_jax.data._own.labels import as_number
from scae_jax.data._own.manifest import Listing
from scae_jax.data._own.names import plain
from scae_jax.data._own.tables import Table

MOST_OTHER_COLUMNS = 5000
_FEWEST_VALUES = 16


def list_pixels(table: Table, reading: Reading) -> Listing | None:
    """None for a table of files."""
    firsts = [str(column[0]).strip() for column in table.columns]
    lists = [n for n, cell in enumerate(firsts) if _is_list(cell)]
    pixels, sides = (lists[:1], ()) if lists else _numbered(table.headings)
    if not lists and (len(pixels) < _FEWEST_VALUES or any(is_picture(firsts[n]) for n in pixels)):
        return None
    chosen = set(pixels)
    others = [
        Column(x, n + 1, table.cells(n)) for n, x in enumerate(table.headings) if n not in chosen
    ]
    more, _ = _numbered([column.heading for column in others])
    if reading.example != "image" and (lists[1:] or len(more) >= _FEWEST_VALUES):
        raise InputError(
            f"{table.name} has several runs of values in each row, which may be channels. Number "
            "all of its columns alike, or save it as an array of [N, length, channels]."
        )
    if not lists and any(is_picture(x.cells[0]) for x in others) and not _is_square(len(pixels)):
        return None  # Such as a column for each of many classes.
    if not lists and not any(LABELS.fullmatch(plain(column.heading)) for column in others):
        ends = [Column(table.headings[n], n + 1, table.cells(n)) for n in (pixels[0], pixels[-1])]
        if label := _label_among(ends, len(pixels), others, table.name, reading):
            pixels.remove(label.number - 1)
            others.append(label)
    values = _of_lists(table, lists[0]) if lists else _of_columns(table, pixels)
    if _ends_in_totals(values):
        reading.say(f"Left out the last row of {table.name}, which is the sum of the others.")
        values, others = values[:-1], [x._replace(cells=x.cells[:-1]) for x in others]
    if (values == values.round()).all() and np.abs(values).max() < 2**31:
        values = values.astype(np.uint8 if 0 <= values.min() <= values.max() < 256 else np.int32)
    if (
        math.prod(sides) == values.shape[1]
        and not reading.config.shape
        and reading.example == "image"
    ):
        values = values.reshape(-1, *sides, 1)
    entries = read_columns(list(map(str, range(len(values)))), others, reading, table.name)
    return Listing(entries, arrays=[values])


def _ends_in_totals(values: np.ndarray) -> bool:
    """To within what a spreadsheet rounds off."""
    gap = np.linalg.norm(values[:-1].sum(axis=0) - values[-1])
    return len(values) > 3 and bool(gap < 0.01 * np.linalg.norm(values[-1]))


def _is_list(cell: str) -> bool:
    parts = re.split(r"[\s,]+", cell.strip("[] "), maxsplit=_FEWEST_VALUES)[:_FEWEST_VALUES]
    return len(parts) == _FEWEST_VALUES and all(as_number(part) is not None for part in parts)


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def _numbered(headings: list[str]) -> tuple[list[int], tuple[int, ...]]:
    """The most columns whose headings differ only in numbers, in order; and an image's sides."""
    if not any(headings):
        return list(range(len(headings))), ()
    forms = [re.sub(r"\d+", "0", heading) for heading in headings]
    form = collections.Counter(forms).most_common(1)[0][0]
    places = {
        n: tuple(map(int, re.findall(r"\d+", x)))
        for n, x in enumerate(headings)
        if forms[n] == form
    }
    sides = tuple(len(set(numbers)) for numbers in zip(*places.values(), strict=True))
    return sorted(places, key=places.__getitem__) if sides else [], sides if len(sides) == 2 else ()


def _label_among(
    ends: list[Column], count: int, others: list[Column], name: str, reading: Reading
) -> Column | None:
    """Where nothing heads it, the label may be first, last or absent."""
    model = None if reading.config.shape else reading.model
    known = math.prod(model.layout.sizes if model.layout else model.image_shape) if model else 0
    if count == known:
        return None
    if given := reading.config.label_column:
        is_end = given in {x for end in ends for x in (end.heading, str(end.number))}
        return named_column(ends, given, "label_column", name) if is_end else None
    layout = parse_shape(reading.config.shape)

    def fits(values: int) -> bool:
        if known:
            return values == known
        if isinstance(layout, str):
            return (
                bool(layout)
                or reading.example != "image"
                or _is_square(values)
                or (values % 3 == 0 and _is_square(values // 3))
            )
        return values == math.prod(layout.sizes)

    def may_be_labels(column: Column) -> bool:
        numbers = list(map(as_number, distinct := set(column.cells)))
        is_whole = all(number is None or number.is_integer() for number in numbers)
        return is_whole and 1 < len(distinct) < len(column.cells)

    found = list(filter(may_be_labels, ends)) if fits(count - 1) and not others else []
    found = [] if reading.model else found  # A few rows say too little.
    if len(found) + fits(count) < 2 and (found or fits(count) or not fits(count - 1)):
        return found[0] if found else None
    has_fractions = any((as_number(cell) or 0) % 1 for end in ends for cell in end.cells)
    is_plain = reading.example != "image" and has_fractions
    if len(found) == 1 and (is_plain or re.search(r"_(TRAIN|TEST)\.", name)):  # As in UCR's files.
        return found[0]
    readings: list[tuple[str, object, str]] = [
        ("label_column", x.number, f"if it is in column {x.number}") for x in found or ends
    ]
    readings += [("label_column", NONE, "if there is none")]
    raise reading.ambiguous(f"Each row of {name} may begin or end with a label.", readings)


def _of_columns(table: Table, columns: list[int]) -> np.ndarray:
    values = _storage.allocate((len(columns), len(table)), np.float64)
    for place, number in enumerate(columns):
        try:
            texts = pc.utf8_trim_whitespace(table.columns[number].cast(pa.string()))
            values[place] = pc.replace_substring(texts, ",", ".").cast(pa.float64()).to_numpy()
        except pa.ArrowException:
            cells = table.cells(number)
            row = next((n for n, cell in enumerate(cells) if as_number(cell) is None), 0)
            raise InputError(
                f"{table.place(row)} has {cells[row]!r} in column {number + 1}, which is no number."
            ) from None
    return values.T


def _of_lists(table: Table, column: int) -> np.ndarray:
    values: np.ndarray = np.empty((0, 0))
    for row, cell in enumerate(table.cells(column)):
        parts = re.split(r"[\s,]+", cell.strip("[] "))
        values = values if row else _storage.allocate((len(table), len(parts)), np.float64)
        try:
            values[row] = np.array(parts, float).reshape(values.shape[1])
        except ValueError:
            raise InputError(f"{table.place(row)} must list {values.shape[1]:,} numbers.") from None
    return values
