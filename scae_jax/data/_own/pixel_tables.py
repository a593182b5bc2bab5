"""Tables with a row of values for each example."""

import math
import re
from collections.abc import Sequence

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._config import NONE, Reading
from scae_jax.data._layouts import parse_shape
from scae_jax.data._own import value_rows
from scae_jax.data._own.columns import LABELS, Column, has_a_role, named_column, read_columns
from scae_jax.data._own.decoding import is_example
from scae_jax.data._own.labels import as_number, is_missing
from scae_jax.data._own.manifest import Listing
from scae_jax.data._own.names import plain, some, take_split
from scae_jax.data._own.numerals import read_numbers
from scae_jax.data._own.tables import Table
from scae_jax.data._own.value_columns import (
    FEWEST_VALUES,
    are_numbered,
    channels_of,
    check_names,
    pixel_columns,
    value_columns,
)

MOST_OTHER_COLUMNS = 5000


def list_pixels(table: Table, reading: Reading, known: Sequence[str]) -> Listing | None:
    """None for a table of files. `known` are the headings of the values in training."""
    whole = value_rows.below_its_axis(table, reading, known)
    table = whole.without(left := value_rows.footer(whole))
    firsts = [cell for (cell,) in table.sample([0])]
    lists = [n for n, cell in enumerate(firsts) if _is_list(cell)]
    pixels, sides = (lists[:1], ()) if lists else pixel_columns(table.headings)
    is_image = reading.example == "image"
    if not lists and _lists_files(firsts, pixels, reading):
        return None
    if not lists and not is_image:
        pixels = value_columns(table, reading, known, _known_size(reading))
        if len(pixels) < (3 if reading.example == "bands" else 1):  # Such as `id` and `label`.
            return None
        _refuse_moments([table.headings[n] for n in pixels], table.name, reading)
    if lists[1:] and not is_image:
        raise InputError(
            f"{table.name} has several lists in each row, which may be channels. Give each value a "
            "column, headed as in x0, x1, y0, y1, or save an array of [N, length, channels]."
        )
    others = [_column(table, n) for n in sorted({*range(len(firsts))} - {*pixels})]
    if not lists and (label := _label_among(table, pixels, others, reading)):
        pixels.remove(label.number - 1)
        others.append(label)
    values = (
        _of_lists(table, lists[0]) if lists else read_numbers(table, pixels, has_gaps=not is_image)
    )
    summaries = value_rows.summaries(values, others)
    if places := [*map(table.place, summaries), *map(whole.place, left[::-1])]:
        reading.warn(f"Left out what sums up the other rows: {some(places)}.")
    if summaries:
        table, values = table.without(summaries), np.delete(values, summaries, axis=0)
        others = [_column(table, column.number - 1) for column in others]
    if (values == values.round()).all() and np.abs(values).max() < 2**31:
        values = values.astype(np.uint8 if 0 <= values.min() <= values.max() < 256 else np.int32)
    headings = [] if is_image or lists else [table.headings[n] for n in pixels]
    if headings:
        ends = (repr(table.headings[n] or n + 1) for n in (pixels[0], pixels[-1]))
        reading.say(f"In {table.name}, {len(pixels):,} columns are values: {' to '.join(ends)}.")
        check_names(headings, known, reading, table.name)
        values = _with_channels(values, headings, table, reading)
    elif math.prod(sides) == values.shape[1] and not reading.config.shape:
        values = values.reshape(-1, *sides, 1)
    entries = read_columns(list(map(str, range(len(values)))), others, reading, table.name)
    are_names = all(headings) and len(set(headings)) == len(headings)
    return Listing(entries, arrays=[values], columns=tuple(headings) if are_names else ())


def _column(table: Table, n: int) -> Column:
    return Column(table.headings[n], n + 1, table.cells(n))


def _known_size(reading: Reading) -> int:
    """How many values a model takes, or 0."""
    model = None if reading.config.shape else reading.model
    return math.prod(model.layout.sizes if model.layout else model.image_shape) if model else 0


def _lists_files(firsts: list[str], pixels: list[int], reading: Reading) -> bool:
    """Files may have a column for each of many classes, and values may name their file."""
    has_files, is_short = any(map(is_example, firsts)), len(pixels) < FEWEST_VALUES
    if reading.example == "features" or any(is_example(firsts[n]) for n in pixels):
        return reading.example != "features"
    if reading.example == "image":
        return is_short or (has_files and not _is_square(len(pixels)))
    return has_files and (is_short or reading.example == "bands")


def _refuse_moments(headings: list[str], name: str, reading: Reading) -> None:
    has_times = {"t", "time", "timestamp"} & set(map(plain, headings))
    is_settled = reading.example != "signal" or reading.config.image_column or reading.model
    if (has_times or len(headings) < FEWEST_VALUES) and not is_settled:
        raise InputError(
            f"Each row of {name} must be a whole signal, of at least {FEWEST_VALUES} samples, but "
            f"its numbers are {some(headings) if any(headings) else len(headings)}. If each row is "
            "one moment, cut the recording into an array of [N, length, channels]. For features, "
            "use configs/em_features.py."
        )


def _with_channels(
    values: np.ndarray, headings: list[str], table: Table, reading: Reading
) -> np.ndarray:
    if len(empty := np.flatnonzero(np.isnan(values).all(axis=1))):
        raise InputError(f"{table.place(empty[0])} has no values. Mend it or delete it.")
    wanted = reading.model.image_shape[2] if reading.model else 0
    is_open = reading.config.shape.upper() in ("", "NWC") and wanted != 1
    if reading.example != "signal" or not is_open:
        return values
    if (places := channels_of(headings, reading, table.name)).shape[1] > 1:
        return values[:, places]
    if wanted and reading.model and reading.model.columns:
        raise InputError(
            f"The model reads {wanted} channels. Head the columns of {table.name} as in training: "
            f"{some(reading.model.columns)}."
        )
    return values


def _is_list(cell: str) -> bool:
    parts = re.split(r"[\s,]+", cell.strip("[] "), maxsplit=FEWEST_VALUES)[:FEWEST_VALUES]
    return len(parts) == FEWEST_VALUES and all(as_number(part) is not None for part in parts)


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def _label_among(
    table: Table, pixels: list[int], others: list[Column], reading: Reading
) -> Column | None:
    """Where nothing heads it, the label may be first, last or absent."""
    count, known, name = len(pixels), _known_size(reading), table.name
    if count == known or any(LABELS.fullmatch(plain(column.heading)) for column in others):
        return None
    if reading.example != "image":
        others = [x for x in others if _may_classify(x)]
        is_unnamed = are_numbered([table.headings[n] for n in pixels])
        if others or not is_unnamed or reading.config.image_column:
            return None
    ends = [_column(table, n) for n in (pixels[0], pixels[-1])]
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
        numbers = list(map(as_number, distinct := {x for x in column.cells if not is_missing(x)}))
        is_whole = all(number is None or number.is_integer() for number in numbers)
        return is_whole and 1 < len(distinct) < len(column.cells)

    found = list(filter(may_be_labels, ends)) if fits(count - 1) and not others else []
    found = [] if reading.model else found  # A few rows say too little.
    if len(found) + fits(count) < 2 and (found or fits(count) or not fits(count - 1)):
        return found[0] if found else None
    has_fractions = any((as_number(cell) or 0) % 1 for cell in table.cells(pixels[count // 2]))
    is_plain = reading.example != "image" and has_fractions
    if len(found) == 1 and (is_plain or re.search(r"_(TRAIN|TEST)\.", name)):  # As in UCR's files.
        return found[0]
    readings: list[tuple[str, object, str]] = [
        ("label_column", x.number, f"if it is in column {x.number}") for x in found or ends
    ]
    readings += [("label_column", NONE, "if there is none")]
    raise reading.ambiguous(f"Each row of {name} may begin or end with a label.", readings)


def _may_classify(column: Column) -> bool:
    if column.heading and has_a_role(column, has_x=True):
        return False
    distinct = set(column.cells) - {""}
    return len(distinct) < len(column.cells) and not all(take_split(x)[0] for x in distinct)


def _of_lists(table: Table, column: int) -> np.ndarray:
    values: np.ndarray = np.empty((0, 0))
    for row, cell in enumerate(table.cells(column)):
        parts = re.split(r"\s*,?\s+" if " " in cell.strip("[] ") else r"[\s,]+", cell.strip("[] "))
        values = values if row else _storage.allocate((len(table), len(parts)), np.float64)
        try:
            values[row] = np.array(parts, float).reshape(values.shape[1])
        except ValueError:
            raise InputError(f"{table.place(row)} must list {values.shape[1]:,} numbers.") from None
    return values
