"""Tables of text, from CSV files, JSON Lines and data frames."""

import codecs
import collections
import csv
import dataclasses
import datetime
import io
import json
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scae_jax import InputError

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
    import pyarrow as pa

    try:
        keys = getattr(frame, "columns", frame)
        table = pa.table({str(key): list(map(as_text, frame[key])) for key in keys})
    except (pa.ArrowException, TypeError, IndexError) as error:
        raise InputError(f"{name} must be a data frame, or a dict of columns: {error}") from None
    return Table(name, table.column_names, table.columns)


def read_table(path: Path, find_start: FindStart) -> Table:
    import pyarrow as pa

    if not path.is_file() or path.stat().st_size > _LARGEST_BYTES:
        raise InputError(f"{path} must be a file of at most 1 GiB. Save more data as arrays.")
    contents = path.read_bytes()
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
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"Cannot read the table {path}: {str(error)[:200]}") from None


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
    width = len(headings) or statistics.mode(map(len, body))
    columns, firsts = _parse({numbers[n]: lines[n] for n in kept}, delimiter, width, name)
    return Table(name, headings or [""] * width, columns, firsts, delimiter)


def _parse(lines: dict[int, str], delimiter: str, width: int, name: str) -> tuple[Any, np.ndarray]:
    """All cells as text, and each row's line. A row may lack, or add, empty cells at its end."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    names, ragged = list(map(str, range(width))), dict[str, int]()

    def parse(texts: Iterable[str]) -> Any:
        def note(row: Any) -> str:
            ragged[row.text] = row.actual_columns
            return "skip"

        return pyarrow.csv.read_csv(
            io.BytesIO("\n".join([*texts, ""]).encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def mended(line: str) -> str:
        extra = ragged.get(line, width) - width
        return line.removesuffix(delimiter * extra) if extra > 0 else line + delimiter * -extra

    def unclosed(number: int) -> InputError:
        return InputError(f"Line {number} of {name} opens a quotation that swallows the next rows.")

    table = parse(lines.values())
    if ragged:
        lines = {number: mended(line) for number, line in lines.items()}
        ragged.clear()
        table = parse(lines.values())
    for text, count in ragged.items():
        number = next(n for n, line in lines.items() if line == text.partition("\n")[0])
        if "\n" in text or count < width:
            raise unclosed(number)
        raise InputError(
            f"Line {number} of {name} has {count} cells, not {width}. Put quotation marks around "
            f"a cell that holds {delimiter!r}."
        )
    breaks = np.zeros(len(table), int)
    for column in table.columns if any('"' in line for line in lines.values()) else ():
        breaks += pc.count_substring(column, "\n").to_numpy()
    starts, texts = np.arange(len(table)) + breaks.cumsum() - breaks, list(lines.values())
    for start, count in zip(starts[breaks > 0], breaks[breaks > 0], strict=True):
        if start + count >= len(texts) or texts[start + 1].count(delimiter) == width - 1:
            raise unclosed(list(lines)[start])
    return list(map(pc.utf8_trim_whitespace, table.columns)), np.array(list(lines))[starts]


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
    """Only for a first look. Python's reader limits a cell's length, so long ones are cut."""
    short = re.sub(rf'([^"{delimiter}]{{999}})[^"{delimiter}]+', r"\1", line)
    return [cell.strip() for cell in next(csv.reader([short], delimiter=delimiter))]


def _with_tabs(line: str) -> str:
    """Spaces align such lists, and may be in a file's name too."""
    file = re.match(r"\s*(?!\d+\s)(.*?\.[A-Za-z]\w{1,3})(?=\s|$)", line)
    is_path = file and (not re.search(r"\s", file[1]) or "/" in file[1] or file.end() < len(line))
    return "\t".join([file[1], *line[file.end() :].split()] if file and is_path else line.split())
