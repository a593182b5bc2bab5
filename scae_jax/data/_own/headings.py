"""Which row of a table holds its headings, if any does."""

import collections
import re

import numpy as np

from scae_jax.data._config import Reading
from scae_jax.data._own.columns import FILES, LABELS
from scae_jax.data._own.decoding import is_example
from scae_jax.data._own.labels import as_number, is_missing
from scae_jax.data._own.names import plain, some
from scae_jax.data._own.numerals import is_numeral

_USUAL = re.compile(f"{FILES.pattern}|{LABELS.pattern}")
_MOST_TITLES, _FEWEST_STEPS = 10, 5
_UNORDERED, _ORDERED, _EVEN = range(3)


def find_start(name: str, reading: Reading, rows: list[list[str]]) -> tuple[int, bool]:
    """The first of these rows that is no title, and whether it holds headings."""
    start, is_named = _below_titles(rows, reading)
    if reading.config.headings:
        return start, reading.config.headings == "yes"
    first, *others = rows[start:]
    is_headed = is_named or _heads(first, others, name, reading)
    if is_headed and others[1:] and _is_axis(others[0], others[1:]):
        raise reading.ambiguous(
            f"The row below the headings of {name} is in even steps. If it holds times, delete it.",
            [("headings", "yes", "if it is an example")],
        )
    return start, is_headed


def _below_titles(rows: list[list[str]], reading: Reading) -> tuple[int, bool]:
    """The row with a usual heading, or one that a field names; else the first full one."""
    config = reading.config
    fields = f"{config.image_column},{config.label_column},{config.split_column}".split(",")
    named = {"row", *(x for x in fields if x.strip("0123456789"))}
    usual = collections.Counter(sum(map(bool, row)) for row in rows).most_common(1)[0][0]
    full = list[int]()
    for n, row in enumerate(rows[:_MOST_TITLES]):
        has_files = any(map(is_example, row))
        known = [x for x in row if x in named or _USUAL.fullmatch(plain(x))]
        is_wide = 2 * len(row) > usual
        if known and is_wide and not has_files and not _recur(known, row, rows[n + 1 :]):
            return n, True
        if has_files or sum(map(is_numeral, row)) > _FEWEST_STEPS:  # No title, however short.
            return [*full, n][0], False
        if sum(map(bool, row)) >= max(usual - 1, min(usual, 2)):
            full.append(n)
    return [*full, 0][0], False


def _heads(first: list[str], others: list[list[str]], name: str, reading: Reading) -> bool:
    """Names head numbers or files, and an axis of times or wavelengths heads other numbers."""
    if any(map(is_example, first)):
        return False
    filled, trained = list(filter(None, first)), reading.model.columns if reading.model else ()
    is_counting = len(filled) > 2 and filled == list(map(str, range(len(filled))))
    if is_counting or _is_axis(first, others) or (trained and {*trained} <= {*first}):
        reading.say(f"The first row of {name} holds headings.")
        return True
    names = [
        cell
        for n, cell in enumerate(first)
        if (below := [row[n] for row in others if row[n:] and not is_missing(row[n])])
        and not is_missing(cell)
        and (not is_numeral(cell) or is_example(below[0]))
        and all(is_example(x) or is_numeral(x) for x in below)
    ]
    if sum(map(is_numeral, first)) <= max(_FEWEST_STEPS, len(filled) / 2):
        return bool(names)
    if bool(names) == (_order(first) > _UNORDERED) or _is_classed(first, others):
        return bool(names)
    raise reading.ambiguous(
        f"The first row of {name} may hold headings, such as times: {some(first)}.",
        [("headings", "yes", "if it does"), ("headings", "no", "if it is an example")],
    )


def _recur(cells: list[str], own: list[str], rows: list[list[str]]) -> bool:
    return any(cell in row for cell in cells for row in rows if row != own)


def _is_classed(row: list[str], others: list[list[str]]) -> bool:
    return _recur([x for x in row if not is_missing(x) and not is_numeral(x)], row, others)


def _is_axis(row: list[str], others: list[list[str]]) -> bool:
    """In even steps, as no other row is, and of no class."""
    is_even = _order(row) == _EVEN and not _is_classed(row, others)
    return is_even and max(map(_order, others), default=_EVEN) < _EVEN


def _order(row: list[str]) -> int:
    steps = np.diff([x for x in map(as_number, row) if x is not None])
    if len(steps) < _FEWEST_STEPS or not (step := np.median(steps)):
        return _UNORDERED
    if np.allclose(steps, step, rtol=0.01, atol=0):
        return _EVEN
    # It may begin again for each channel.
    return _ORDERED if np.mean(np.sign(steps) == np.sign(step)) > 0.9 else _UNORDERED
