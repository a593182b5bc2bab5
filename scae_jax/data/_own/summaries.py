"""The rows of a table that are statistics of the others, and no examples."""

import re
from collections.abc import Sequence

import numpy as np

from scae_jax import InputError
from scae_jax.data._own.columns import Column
from scae_jax.data._own.labels import is_missing
from scae_jax.data._own.tables import Table

_STATISTIC = re.compile(
    r"(grand |overall |sub)?(mean|average|avg|median|total|sum|std?\W*(dev)?|sd|standard deviation"
    r"|var(iance)?|min(imum)?|max(imum)?|count)s?\W*",
    re.I,
)
_FEWEST_ROWS, _FEWEST_VALUES, _MOST_UNNAMED, _MOST_COMPARED = 3, 4, 3, 100


def without_footer(table: Table) -> Table:
    """Its last rows hold a statistic's name or a lone remark, and no text of another row."""
    for row in range(len(table) - 1, _FEWEST_ROWS - 1, -1)[:_MOST_COMPARED]:
        cells = {n: x for n, x in enumerate(table.row(row)) if not is_missing(x)}
        names = {n: x for n, x in cells.items() if re.search(r"[^\W\d]{2}", x)}
        is_named = len(cells) == len(names) == 1 or any(map(_STATISTIC.fullmatch, names.values()))
        if not is_named or any(table.cells(n).count(x) > 1 for n, x in names.items()):
            break
        table = table.head(row)
    return table


def count_examples(table: Table, values: np.ndarray, others: Sequence[Column]) -> int:
    """The last rows are none, if they share no class and are the sum or mean of those above."""
    count = len(table)
    for row in range(count - 1, 0, -1)[:_MOST_UNNAMED]:
        if any(x.cells[row] and x.cells.count(x.cells[row]) > 1 for x in others):
            break
        count = row if _sums_up(values[row], values[:row]) else count
    for cells in (column.cells[:count] for column in others):
        named = (x for x in {*cells} if any(map(_STATISTIC.fullmatch, x.split())))
        for row in sorted(map(cells.index, named))[:_MOST_COMPARED]:
            if _sums_up(values[row], values[:row] if row else values[1:count]):
                raise InputError(
                    f"{table.place(row)}, {cells[row]!r}, sums up other rows. Delete all such rows."
                )
    return count


def _sums_up(row: np.ndarray, others: np.ndarray) -> bool:
    """Far nearer to their sum or their mean than any of them is, and than silence is."""
    known, sample = np.isfinite(others), np.nan_to_num(others[:_MOST_COMPARED], posinf=0, neginf=0)
    varies = (spread := sample.std(axis=0)) > 0
    if len(others) < _FEWEST_ROWS or varies.sum() < _FEWEST_VALUES:
        return False
    rows, total = np.vstack([np.nan_to_num(row), 0 * spread, sample]), others.sum(0, where=known)
    for statistic in total, total / np.maximum(known.sum(axis=0), 1):
        own, *rest = np.linalg.norm((rows - statistic)[:, varies] / spread[varies], axis=1)
        if own < 0.05 * min(rest):
            return True
    return False
