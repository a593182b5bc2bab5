"""Tables of text, from CSV files, JSON Lines and data frames."""

import codecs
import collections
import csv
import dataclasses
import datetime
import json
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scae_jax._errors import InputError

TABLES = ".csv", ".tsv", ".jsonl", ".txt", ".lst", ".list", ".tab", ".arff"
_LARGEST_BYTES, _SAMPLE_LINES = 2**30, 100
# A row may begin with # too, as #N/A and #FF0000 do, if it goes on with numbers or a file.
_REMARK = re.compile(
    r"sep=.+|#(?!N/A|[A-Z/0]+[!?]|\w.*([,;\t|][-+.\d]+){2})[ #A-Za-z](?!.*\w\.[A-Za-z]\w{2,3}\b).*"
)

# The row that heads a table, of its first few; else where its first row of data is, and False.
FindStart = Callable[[list[list[str]]], tuple[int, bool]]


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    headings: list[str]  # All empty, if it has none.
    columns: Sequence[Any]  # pyarrow arrays of text.
    lines: np.ndarray | None = None  # Of each row in its file.
    delimiter: str = ""

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def cells(self, column: int, step: int = 1) -> list[str]:
        return list(self.columns[column][::step].to_pylist())

    def row(self, row: int) -> list[str]:
        return [column[row].as_py() for column in self.columns]

    def head(self, count: int) -> "Table":
        return dataclasses.replace(self, columns=[column[:count] for column in self.columns])

    def place(self, row: int) -> str:
        where = f"Row {row}" if self.lines is None else f"Line {self.lines[row]}"
        return f"{where} of {self.name}"


def as_text(value: object) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or repr(value) in ("nan", "<NA>", "NaT"):
        return ""
    if isinstance(value, datetime.datetime):  # A data frame keeps its dates as midnights.
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def table_of(frame: Any, name: str) -> Table:
    """From a data frame, or a dict of columns."""
    try:
        keys = getattr(frame, "columns", frame)
        table = pa.table({str(key): list(map(as_text, frame[key])) for key in keys})
    except (pa.ArrowException, TypeError, IndexError) as error:
        raise InputError(f"{name} must be a data frame, or a dict of columns: {error}") from None
    return Table(name, table.column_names, table.columns)


def read_table(path: Path, find_start: FindStart) -> Table:
    if not path.is_file() or path.stat().st_size > _LARGEST_BYTES:
        raise InputError(f"{path} must be a file of at most 1 GiB. Save more data as arrays.")
    contents, limit = path.read_bytes(), csv.field_size_limit(_LARGEST_BYTES)
    try:
        is_wide = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = contents.decode("utf-16" if is_wide else "utf-8-sig").replace("\0", "")
        lines = {
            number: line
            for number, line in enumerate(re.split(r"\r\n?|\n", text.rstrip("\x1a")), 1)
            if re.search(r'[^\s,;|"]', line) and not _REMARK.fullmatch(line)
        }
        if not lines:
            raise InputError(f"{path} is empty.")
        if path.suffix.lower() == ".jsonl":
            return _read_json(lines, str(path))
        return _read_delimited(list(lines), list(lines.values()), str(path), find_start)
    except UnicodeError:
        raise InputError(f'{path} is not Unicode text. Save it again as "CSV UTF-8".') from None
    finally:
        csv.field_size_limit(limit)


def _read_json(lines: dict[int, str], name: str) -> Table:
    rows = list[dict[str, object]]()
    for number, line in lines.items():
        try:
            rows.append({**json.loads(line)})
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"Line {number} of {name} must be one JSON object.") from None
    keys = dict.fromkeys(key for row in rows for key in row)
    return table_of({key: [row.get(key) for row in rows] for key in keys}, name)


def _read_delimited(
    numbers: list[int], lines: list[str], name: str, find_start: FindStart
) -> Table:
    delimiter = _delimiter(lines[:_SAMPLE_LINES])
    if delimiter == " ":
        lines, delimiter = list(map(_with_tabs, lines)), "\t"
    sample = [_split(line, delimiter) for line in lines[:_SAMPLE_LINES]]
    start, is_headed = find_start(sample)
    headings, body = sample[start] if is_headed else [], sample[start + is_headed :]
    # Tables that were joined repeat their headings.
    kept = [n for n in range(start, len(lines)) if not (is_headed and lines[n] == lines[start])]
    if not kept:
        raise InputError(f"{name} has headings, but no rows.")
    is_short = is_headed and all(len(row) == len(headings) + 1 and row[-1] for row in body)
    if is_short and not ("." in body[0][0] and re.match("file|ima?g|path", headings[0].lower())):
        headings = ["", *headings]  # As R writes tables, and as in CelebA's lists.
    width, firsts = len(headings) or statistics.mode(map(len, body)), list[int]()

    def rows() -> Iterator[list[str]]:
        """A cell may have several lines. A row may lack, or add, empty cells at its end."""
        texts = [f"{lines[n]}\n" for n in kept]
        reader = csv.reader([*texts, "\n"], delimiter=delimiter)
        while (first := reader.line_num) < len(texts):
            row, end = next(reader), reader.line_num
            firsts.append(numbers[kept[first]])
            place = f"Line {firsts[-1]} of {name}"
            is_odd = end > len(texts) or len(row) != width
            if end > first + 1 and (is_odd or texts[first + 1].count(delimiter) == width - 1):
                raise InputError(f"{place} opens a quotation that swallows the next rows.")
            if any(row[width:]):
                raise InputError(
                    f"{place} has {len(row)} cells, not {width}. Put quotation marks around a cell "
                    f"that holds {delimiter!r}."
                )
            yield row[:width] + [""] * (width - len(row))

    cells = pa.array(rows(), pa.list_(pa.string())).flatten()
    columns = [pc.utf8_trim_whitespace(cells[n::width]) for n in range(width)]
    return Table(name, headings or [""] * width, columns, np.array(firsts), delimiter)


def _delimiter(lines: list[str]) -> str:
    """The one that divides the most lines alike; of equals, the first in a line."""

    def merit(delimiter: str) -> tuple[int, int, int]:
        widths = [width for line in lines if (width := len(_split(line, delimiter))) > 1]
        alike = max(collections.Counter(widths).values(), default=0)
        return len(widths), alike, -lines[0].find(delimiter)

    best = max("\t;,|", key=merit)
    is_headed = lines[0].count(best) and " " not in lines[0]
    return best if 2 * merit(best)[0] >= len(lines) or is_headed else " "


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _with_tabs(line: str) -> str:
    """Spaces align such lists, and may be in a file's name too."""
    file = re.match(r"\s*(?!\d+\s)(.*?\.[A-Za-z]\w{1,3})(?=\s|$)", line)
    is_path = file and (not re.search(r"\s", file[1]) or "/" in file[1] or file.end() < len(line))
    return "\t".join([file[1], *line[file.end() :].split()] if file and is_path else line.split())
