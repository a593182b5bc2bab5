"""The numbers in a table's cells, however their decimals and thousands are marked."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._own.labels import MISSING
from scae_jax.data._own.tables import Table

_SPACES = "[ '\u00a0\u202f\u2019]"  # Between thousands.
_NUMERAL = re.compile(rf"[-+\u2212]?[.,]?\d+([.,]\d*|{_SPACES}\d{{3}})*([eE][-+]?\d+)?")
# With the decimal mark {0}, and {1} between thousands.
_FORM = r"^[-+]?((\d+|[1-9]\d?\d?([{1}]\d\d\d?)*[{1}]\d\d\d)([{0}]\d*)?|[{0}]\d+)([eE][-+]?\d+)?$"
_GAP = f"^(|-|None|NAN|[-+]?[iI]nf|{MISSING.pattern})$"


def is_numeral(cell: str) -> bool:
    return bool(_NUMERAL.fullmatch(cell))


def read_numbers(table: Table, columns: Sequence[int], *, has_gaps: bool) -> np.ndarray:
    """[rows, columns]. With `has_gaps`, a cell that is empty, NA or the like is NaN."""
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pa.table([table.columns[n] for n in columns], list(map(str, columns))).columns
    texts = pa.chunked_array([chunk for column in texts for chunk in column.chunks])
    values = _storage.allocate((len(columns), len(table)), np.float64)

    def numbers(texts: Any) -> np.ndarray:
        for n, column in enumerate(values):
            column[:] = texts.slice(n * len(table), len(table)).cast(pa.float64()).to_numpy()
        return values.T

    def first(is_found: Any) -> str:
        n, row = divmod(pc.index(is_found, True).as_py(), len(table))
        cell = table.row(row)[columns[n]]
        return f"{table.place(row)} has {cell!r} in column {columns[n] + 1}" if n >= 0 else ""

    if table.delimiter != ";":  # There, 1.350 may be 1350.
        with contextlib.suppress(pa.ArrowException):
            return numbers(texts)
    texts = pc.replace_substring_regex(texts, rf"{_SPACES}(\d{{3}})", r"\1")
    texts = pc.replace_substring(texts, "\u2212", "-")
    texts = pc.if_else(pc.and_(pc.match_substring_regex(texts, _GAP), has_gaps), None, texts)
    unfit = [pc.invert(pc.match_substring_regex(texts, _FORM.format(*x))) for x in (".,", ",.")]
    if cell := first(pc.and_(*unfit)):
        raise InputError(f"{cell}, which is no number.")
    needs_comma, needs_point = map(first, unfit)
    if needs_comma and needs_point:
        raise InputError(f"{needs_comma}, and {needs_point}. Mark all decimals alike.")
    is_open = not (needs_comma or needs_point) and table.delimiter != ","
    doubtful = "[.,]" if table.delimiter == ";" else ","
    if is_open and (cell := first(pc.match_substring_regex(texts, doubtful))):
        raise InputError(
            f"{cell}, whose mark may be of decimals or of thousands. Save the table with decimal "
            "points, nothing between thousands, and commas between cells."
        )
    texts = pc.replace_substring(texts, "." if needs_comma else ",", "")
    return numbers(pc.replace_substring(texts, ",", "."))
