"""Lists the images that a CSV names, with their labels."""

import csv
import functools
import io
import logging
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from scae_jax._errors import InputError
from scae_jax.data._custom.folders import Listing, is_picture

_FILE_HEADINGS = ("file", "filename", "filepath", "path", "image", "imagepath", "imagefile", "img")
_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target", "y")

_log = logging.getLogger(__name__)

Rows = list[tuple[int, list[str]]]  # Each with its line number.


def list_table(path: Path, with_labels: bool) -> Listing:
    headings, rows, file_column = _read(path)
    locate = functools.partial(_locate, path.parent, functools.cache(_entries))
    paths, names = [], []
    for line, cells in rows:
        if not (name := _cell(cells, file_column)):
            raise InputError(f"Line {line} of {path} names no file. Mend it or delete it.")
        paths.append(locate(name))
        inside = paths[-1].is_relative_to(path.parent)
        names.append((paths[-1].relative_to(path.parent) if inside else paths[-1]).as_posix())

    column = _label_column(path, headings, rows, file_column) if with_labels else None
    if column is None:
        return Listing(paths, names)
    labels = [unicodedata.normalize("NFC", _cell(cells, column)) for _, cells in rows]
    if not all(labels):
        _log.warning(f"Line {rows[labels.index('')][0]} of {path} has no label, so none is used.")
        return Listing(paths, names)
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        letters = _plain(unicodedata.normalize("NFKC", label)) or label
        if (other := spellings.setdefault(letters, label)) != label:
            _log.warning(f"{other!r} and {label!r} in {path} are taken as two classes.")
    return Listing(paths, names, labels)


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _read(path: Path) -> tuple[list[str], Rows, int]:
    """The headings, if any; the rows below them; and the column of file names."""
    data = path.read_bytes()
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        tables = [_split(text, delimiter) for delimiter in ",;\t|"]
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a CSV: {error}.") from None

    def fit(rows: Rows) -> tuple[int, ...]:
        """The right delimiter isolates file names, and gives every row the same length."""
        lengths = [len(cells) for _, cells in rows if any(map(is_picture, cells))]
        return (
            len(lengths),
            min(lengths, default=0) > 1,
            -len(set(lengths)),
            min(lengths, default=0),
        )

    rows = max(tables, key=fit)
    first = next((n for n, (_, cells) in enumerate(rows) if any(map(is_picture, cells))), None)
    if first is None:
        raise InputError(f"{path} has no column of image files, such as cats/1.png.")
    for n in reversed(range(first)):
        headings = list(map(_plain, rows[n][1]))
        for column, heading in enumerate(headings):
            if heading in _FILE_HEADINGS and is_picture(_cell(rows[first][1], column)):
                return headings, rows[n + 1 :], column
    headings = list(map(_plain, rows[first - 1][1])) if first else []
    return headings, rows[first:], list(map(is_picture, rows[first][1])).index(True)


def _split(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _label_column(path: Path, headings: list[str], rows: Rows, file_column: int) -> int | None:
    named = [headings.index(heading) for heading in _LABEL_HEADINGS if heading in headings]
    filled = {column for _, cells in rows for column, cell in enumerate(cells) if cell}
    if headings:  # pandas writes its row numbers under an empty heading.
        filled -= {column for column, heading in enumerate(headings) if heading in ("", "id")}
    others = named[:1] or sorted(filled - {file_column})
    if len(others) > 1:
        raise InputError(f"{path} has several columns beside its files. Head one of them 'label'.")
    return others[0] if others else None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _entries(folder: Path) -> dict[str, list[Path]]:
    entries: dict[str, list[Path]] = {}
    for path in folder.iterdir() if folder.is_dir() else ():
        entries.setdefault(_fold(path.name), []).append(path)
    return entries


def _locate(root: Path, entries: Callable[[Path], dict[str, list[Path]]], name: str) -> Path:
    """Paths written on another machine may differ in slashes, letter case and their beginning."""
    name = name.replace("\\", "/")
    if len(name) < 250 and (root / name).is_file():
        return root / name
    parts = [part for part in name.split("/") if part not in ("", ".")]
    is_absolute = re.match(r"/|[A-Za-z]:/", name)
    for tail in [parts[n:] for n in range(len(parts))] if is_absolute else [parts]:
        found = [root]
        for part in tail:
            found = [path for folder in found for path in entries(folder).get(_fold(part), [])]
        if len(found) == 1:
            return found[0]
    return root / name
