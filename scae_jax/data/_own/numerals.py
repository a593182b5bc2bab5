"""The numbers in a table's cells, however their decimals and thousands are marked."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._own.labels import MISSING
from scae_jax.data._own.tables import Table

_GAPS = "[ '\u00a0\u202f\u2019]"  # Between thousands.
_NUMERAL = re.compile(rf"[-+\u2212]?[.,]?\d+([.,]\d*|{_GAPS}\d{{3}})*([eE][-+]?\d+)?")
_GROUPED = r"[1-9]\d{{0,2}}([{0}]\d{{2,3}})*[{0}]\d{{3}}"
# A number with each decimal mark. The other may stand between its thousands.
_WITH = {
    mark: rf"^[-+]?(\d*|{_GROUPED.format(other)})([{mark}]\d*)?([eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}


def is_numeral(cell: str) -> bool:
    return bool(_NUMERAL.fullmatch(cell))


def read_numbers(table: Table, columns: Sequence[int], *, has_gaps: bool) -> np.ndarray:
    """[rows, columns]. With `has_gaps`, a cell that is empty, NA or the like is NaN."""
    values = _storage.allocate((len(columns), len(table)), np.float64)
    try:
        for place, column in enumerate(columns):
            values[place] = table.columns[column].cast(pa.float64()).to_numpy()
        if table.delimiter != ";":  # There, 1.350 may be 1350.
            return values.T
    except pa.ArrowException:
        pass
    mark = _decimal_mark(table, columns, has_gaps)
    for place, column in enumerate(columns):
        texts = pc.replace_substring(_texts(table, column, has_gaps), ",."[mark == ","], "")
        values[place] = pc.replace_substring(texts, mark, ".").cast(pa.float64()).to_numpy()
    return values.T


def _texts(table: Table, column: int, has_gaps: bool) -> Any:
    texts = table.columns[column] if table.delimiter else pa.chunked_array([table.cells(column)])
    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "\u2212", "-")
    texts = pc.replace_substring_regex(texts, rf"{_GAPS}(\d{{3}})", r"\1")
    is_gap = pc.match_substring_regex(texts, f"^(|-|None|NAN|[-+]?[iI]nf|{MISSING.pattern})$")
    return pc.if_else(pc.and_(is_gap, has_gaps), None, texts)


def _decimal_mark(table: Table, columns: Sequence[int], has_gaps: bool) -> str:
    """The one that suits every cell. If both do, as they suit 1,350, the delimiter may tell."""
    against, marked, is_mixed = dict[str, str](), dict[str, str](), False

    def first(is_found: Any, column: int) -> str:
        if (row := pc.index(is_found, True).as_py()) < 0:
            return ""
        return f"{table.place(row)} has {table.cells(column)[row]!r} in column {column + 1}"

    for column in columns:
        texts = _texts(table, column, has_gaps)
        suits = {mark: pc.match_substring_regex(texts, form) for mark, form in _WITH.items()}
        has_digits = pc.match_substring_regex(texts, r"^[^eE]*\d")
        if cell := first(pc.invert(pc.and_(pc.or_(*suits.values()), has_digits)), column):
            raise InputError(f"{cell}, which is no number.")
        for mark in _WITH:
            against[mark] = against.get(mark) or first(pc.invert(suits[mark]), column)
            marked[mark] = marked.get(mark) or first(pc.match_substring(texts, mark), column)
        is_mixed = is_mixed or bool(first(pc.utf8_is_decimal(texts), column))
    if all(against.values()):
        raise InputError(
            f"{against['.']}, and {against[',']}. Mark all decimals alike, with a point or a comma."
        )
    if any(against.values()):
        return "," if against["."] else "."
    if table.delimiter == ";" and not is_mixed and not all(marked.values()):
        return "," if marked[","] else "."
    doubtful = {",": "", ";": marked[","] or marked["."]}.get(table.delimiter, marked[","])
    if doubtful:
        raise InputError(
            f"{doubtful}, whose mark may be of decimals or of thousands. Save the table with "
            "decimal points, nothing between thousands, and commas between cells."
        )
    return "."
