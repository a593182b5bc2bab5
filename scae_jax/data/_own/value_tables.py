"""Tables with a row of values for each example: its pixels, samples, bands or features."""

import math
import re
from collections.abc import Sequence

import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._config import Reading
from scae_jax.data._own.columns import column_of, read_columns
from scae_jax.data._own.decoding import is_example
from scae_jax.data._own.labels import as_number
from scae_jax.data._own.manifest import Listing
from scae_jax.data._own.names import plain, some
from scae_jax.data._own.numerals import read_numbers
from scae_jax.data._own.summaries import count_examples, without_footer
from scae_jax.data._own.tables import Table
from scae_jax.data._own.value_columns import FEWEST_VALUES, channels_of, label_among, value_columns

# With fewer columns of numbers, a table lists files.
_FEWEST = {"image": FEWEST_VALUES, "bands": 3, "signal": 2, "features": 1}


def list_values(whole: Table, reading: Reading, known: Sequence[str]) -> Listing | None:
    """None for a table of files. `known` are the headings of the values in training."""
    table = without_footer(whole)
    lists = [n for n, cell in enumerate(table.row(0)) if _is_list(cell)]
    found, is_image = lists[:1] or value_columns(table, reading, known), reading.example == "image"
    if not lists and _lists_files(table, len(found), reading):
        return None
    if lists[1:] and not is_image:
        raise InputError(
            f"{table.name} has several lists in each row, which may be channels. Give each value a "
            "column, headed as in x0, x1, y0, y1, or save an array of [N, length, channels]."
        )
    headings = []
    if not lists:
        _refuse_moments([table.headings[n] for n in found], table.name, reading)
        label = None if known and len(known) == len(found) else label_among(table, found, reading)
        found = [n for n in found if n != label]
        headings = [table.headings[n] for n in found]
    others = [column_of(table, n) for n in sorted({*range(len(table.columns))} - {*found})]
    values = (
        _of_lists(table, lists[0]) if lists else read_numbers(table, found, has_gaps=not is_image)
    )
    if (count := count_examples(table, values, others)) < len(whole):
        reading.warn(
            f"{whole.place(count)} and any below it are left out, as remarks or as statistics, "
            "such as the sum of the others."
        )
    values, others = values[:count], [x._replace(cells=x.cells[:count]) for x in others]
    if (values == values.round()).all() and np.abs(values).max() < 2**31:
        values = values.astype(np.uint8 if 0 <= values.min() <= values.max() < 256 else np.int32)
    if is_image:
        values, headings = _as_grids(values, headings, reading), []
    elif headings:
        if len(empty := np.flatnonzero(np.isnan(values).all(axis=1))):
            raise InputError(f"{table.place(empty[0])} has no values. Mend it or delete it.")
        ends = (repr(table.headings[n] or n + 1) for n in (found[0], found[-1]))
        reading.say(f"In {table.name}, {len(found):,} columns are values: {' to '.join(ends)}.")
        values = _as_in_training(values, headings, known, table.name, reading)
    entries = read_columns(list(map(str, range(count))), others, reading, table.name)
    are_names = all(headings) and len(set(headings)) == len(headings)
    return Listing(entries, arrays=[values], columns=tuple(headings) if are_names else ())


def _lists_files(table: Table, count: int, reading: Reading) -> bool:
    """Files may have a column for each of many classes, and values may name their file."""
    if reading.example == "features" or not any(map(is_example, table.row(0))):
        return count < _FEWEST[reading.example]
    is_square = any(table.headings) and math.isqrt(count) ** 2 == count
    return count < FEWEST_VALUES or not (is_square or reading.example == "signal")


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


def _as_grids(values: np.ndarray, headings: list[str], reading: Reading) -> np.ndarray:
    """Headings such as 1x1 give an image's sides."""
    sides = [len({*x}) for x in zip(*(re.findall(r"\d+", x) for x in headings), strict=False)]
    is_grid = len(sides) == 2 and math.prod(sides) == values.shape[1] and not reading.config.shape
    return values.reshape(-1, *sides, 1) if is_grid else values


def _as_in_training(
    values: np.ndarray, headings: list[str], known: Sequence[str], name: str, reading: Reading
) -> np.ndarray:
    """With its channels apart. Only a signal may be headed in a wholly other way."""
    missing, is_signal = sorted({*known} - {*headings}), reading.example == "signal"
    wanted = reading.model.image_shape[2] if reading.model else 0
    is_open = is_signal and reading.config.shape.upper() in ("", "NWC") and wanted != 1
    are_renamed = {*known} & {*headings} or (any(headings) and not is_signal)
    if missing and (are_renamed or (is_open and wanted)):
        raise InputError(
            f"{name} lacks the columns {some(map(repr, missing))}, which training has. Add or "
            "rename them."
        )
    is_meant = bool(wanted or reading.config.shape)
    if is_open and (places := channels_of(headings, is_meant, name, reading)).shape[1] > 1:
        return values[:, places]
    return values


def _is_list(cell: str) -> bool:
    parts = re.split(r"[\s,]+", cell.strip("[] "), maxsplit=FEWEST_VALUES)[:FEWEST_VALUES]
    return len(parts) == FEWEST_VALUES and all(as_number(part) is not None for part in parts)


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
