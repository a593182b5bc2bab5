"""Which rows of a table of values are no examples: numbers that head it, and statistics."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from scae_jax.data._config import Reading
from scae_jax.data._own.columns import LABELS, Column
from scae_jax.data._own.labels import as_number, is_missing
from scae_jax.data._own.names import plain, some
from scae_jax.data._own.numerals import is_numeral
from scae_jax.data._own.tables import Table

_STATISTIC = re.compile(
    r"(.*\s)?(mean|average|avg|median|(sub)?total|sum|std?(\.? ?dev)?|sd|deviation|var(iance)?"
    r"|min(imum)?|max(imum)?|count)s?\W*(\s.*)?",
    re.I,
)
_FEWEST_STEPS, _MOST_COMPARED, _MOST_STATISTICS = 5, 20, 50
_UNORDERED, _ORDERED, _EVEN = range(3)


def below_its_axis(table: Table, reading: Reading, known: Sequence[str]) -> Table:
    """A first row of times or wavelengths heads the table. `known` headings are a model's."""
    if len(table.columns) < _FEWEST_STEPS + 3 or len(table) < 2 or reading.config.headings == "no":
        return table
    first, *rest = map(
        list, zip(*table.sample(range(min(len(table), _MOST_COMPARED))), strict=True)
    )
    is_headed, order = any(table.headings), _order(first)
    if is_headed and not reading.config.headings:
        _refuse_values_as_headings(table, reading)
    is_known = bool(known) and not is_headed and set(known) <= set(first)
    names = [(x, table.cells(n)[1:]) for n, x in enumerate(first) if x and not is_numeral(x)]
    if (order == _UNORDERED and not is_known) or any(name in below for name, below in names):
        return table
    # A name that stands above classes, without being one, heads them.
    is_named = is_known or any(len(set(below)) < len(below) for _, below in names)
    usual = max(map(_order, rest))
    if is_headed:  # This can only be a second row of headings, such as times below their numbers.
        is_axis = order == _EVEN > usual and (is_named or "" in first)
    elif is_named or order == _EVEN > usual:
        is_axis = True
    elif order == _ORDERED <= usual:  # Such as curves that only rise.
        is_axis = False
    else:
        raise reading.ambiguous(
            f"{table.place(0)} is in order, so it may hold headings, such as times.",
            [("headings", "yes", "if it does"), ("headings", "no", "if it is an example")],
        )
    if not is_axis:
        return table
    reading.say(f"{table.place(0)} holds headings.")
    return dataclasses.replace(table.without([0]), headings=table.headings if is_headed else first)


def _refuse_values_as_headings(table: Table, reading: Reading) -> None:
    """One bad cell makes the first example of a table without headings look like some."""
    names = [heading for heading in table.headings if as_number(heading) is None]
    is_unordered = 2 * len(names) < len(table.headings) and _order(table.headings) == _UNORDERED
    if is_unordered and not any(LABELS.fullmatch(plain(name)) for name in names):
        raise reading.ambiguous(
            f"The first row of {table.name} holds numbers in no order, beside {some(names)}.",
            [("headings", "yes", "if they are headings"), ("headings", "no", "if they are values")],
        )


def _order(row: list[str]) -> int:
    """Of its numbers, but for those at the ends, which may be labels."""
    steps = np.diff([x for x in map(as_number, row[1:-1]) if x is not None])
    if len(steps) < _FEWEST_STEPS or not (step := np.median(steps)):
        return _UNORDERED
    if np.mean(np.abs(steps / step - 1) < 0.01) > 0.9:  # It may begin again for each channel.
        return _EVEN
    return _ORDERED if np.mean(steps / step > 0) > 0.9 else _UNORDERED


def footer(table: Table) -> list[int]:
    """The last rows that are named as statistics, or hold only a remark."""
    rows: list[int] = []
    for row in range(len(table) - 1, 1, -1)[:_MOST_STATISTICS]:
        cells = {n: x for n, (x,) in enumerate(table.sample([row])) if not is_missing(x)}
        names = {n: x for n, x in cells.items() if not is_numeral(x)}
        is_remark = len(cells) == len(names) == 1 and len(table.columns) > 2
        is_named = is_remark or any(map(_STATISTIC.fullmatch, names.values()))
        if not is_named or any(table.cells(n).count(x) > 1 for n, x in names.items()):
            break
        rows.append(row)
    return rows


def summaries(values: np.ndarray, others: Sequence[Column]) -> list[int]:
    """The rows that are the sum or the mean of others: at either end, or named so."""
    count = len(values)
    ends = {0, *range(max(count - 3, 0), count)}
    for column in others:  # An example shares its class with another.
        ends -= {n for n in ends if column.cells[n] and column.cells.count(column.cells[n]) > 1}
    named = set[int]()
    for column in others:
        names = set(filter(_STATISTIC.fullmatch, set(column.cells)))
        own = {n for n, cell in enumerate(column.cells) if cell in names}
        named |= own if len(own) <= _MOST_STATISTICS else set()
    found: list[int] = []
    for row in sorted(named | (ends if values.shape[1] > 3 else set())):
        start = max((n + 1 for n in found), default=0)
        above = np.setdiff1d(np.arange(row or count), [row, *found])
        if _sums_up(values[row], values[above]) or _sums_up(values[row], values[start:row]):
            found.append(row)
    return found


def _sums_up(row: np.ndarray, others: np.ndarray) -> bool:
    """To within what a spreadsheet rounds off."""
    if len(others) < 3:
        return False
    known = np.isfinite(others)
    row, total = np.nan_to_num(row), others.sum(axis=0, where=known)
    mean, size = total / np.maximum(known.sum(axis=0), 1), np.linalg.norm(row)
    spread = np.median(np.linalg.norm(np.nan_to_num(others[:100] - mean), axis=1))
    is_mean = np.linalg.norm(row - mean) < min(0.01 * spread, 0.1 * size)
    return bool(is_mean or np.linalg.norm(row - total) < 0.01 * size)
