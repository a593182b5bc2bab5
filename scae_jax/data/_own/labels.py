"""Turns what people write as labels into classes."""

import collections
import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._config import NONE, Reading
from scae_jax.data._own.manifest import Entry, Labels
from scae_jax.data._own.names import counted, plain, some

MISSING = re.compile(r"NA|N/A|n/a|NaN|nan|NULL|null|<NA>|\?|#N/?[ADV]|#[A-Z/0]+[!?]")
_MISSING_NUMBER = "None", "none", "-", "inf"  # Among names, these may be classes.
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}([.,][0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_AS_WRITTEN = re.compile(r"-?[0-9]+|-?[1-9][0-9]*,000")  # 1,000 is not 1.
_VOID_NUMBERS = -32768, -9999, -999, -128, -100, -99, -9, -1, 255, 999, 9999, 65535
_VOID_NAMES = "unlabeled", "unlabelled"
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def as_number(text: str) -> float | None:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def as_mark(text: str) -> float | None:
    return _TRUTHS.get(text.lower(), as_number(text))


def is_missing(text: str) -> bool:
    return not text or bool(MISSING.fullmatch(text))


def from_cells(cells: Sequence[str], heading: str, reading: Reading) -> list[Labels]:
    """Each cell's labels. It may hold a list of them."""
    distinct = {cell for cell in cells if not is_missing(cell)}
    if any(as_number(cell) is not None for cell in distinct):
        names = {cell for cell in distinct if as_number(cell) is None}
        distinct -= names if names <= set(_MISSING_NUMBER) else set()
    if missing := sorted(set(cells) - distinct - {""}):
        reading.warn(f"{some(map(repr, missing))} means no label. In a manifest it is a class.")
    lists = {cell: cell[1:-1] for cell in distinct if re.fullmatch(r"\[.*]|\{.*}", cell)}
    separator = _separator(distinct - lists.keys(), heading, reading)
    parts = {cell: cell.split(separator) if separator else [cell] for cell in distinct}
    if reading.config.label_separator != NONE:
        for cell, inside in lists.items():
            quoted = re.findall(r"'([^']*)'|\"([^\"]*)\"", inside)
            parts[cell] = [a or b for a, b in quoted] or inside.split("," if "," in cell else None)
    spelled = _one_spelling({part.strip() for own in parts.values() for part in own} - {""})
    labels = {
        cell: tuple(dict.fromkeys(spelled[part.strip()] for part in own if part.strip()))
        for cell, own in parts.items()
    }
    return [labels.get(cell) for cell in cells]


def _separator(cells: set[str], heading: str, reading: Reading) -> str | None:
    if given := reading.config.label_separator:
        return {NONE: None, "space": " "}.get(given, given)
    if separator := next((x for x in ";|" if any(x in cell for cell in cells)), None):
        return separator
    is_plural = plain(heading) in ("tags", "labels")
    for separator, name in ((",", "','"), (" ", "space")):
        lists = {x: [part.strip() for part in x.split(separator)] for x in sorted(cells)}
        uses = collections.Counter(part for parts in lists.values() for part in set(parts))
        for cell, parts in lists.items():
            is_shared = is_plural and any(uses[part] > 1 for part in parts)
            stand_alone = (any if separator == "," else all)(part in cells for part in parts)
            if len(parts) > 1 and as_number(cell) is None and (is_shared or stand_alone):
                raise reading.ambiguous(
                    f"The label {cell!r} may be one class, or several.",
                    [
                        ("label_separator", NONE, "for one"),
                        ("label_separator", name, "for several"),
                    ],
                )
    return None


def _one_spelling(labels: set[str]) -> dict[str, str]:
    """`1.0` is `1`, and an accent is the same however it is encoded."""
    numbers = {label: as_number(label) for label in labels}
    all_whole = all(number is not None and number.is_integer() for number in numbers.values())
    spelled = {label: unicodedata.normalize("NFC", label) for label in labels}
    for label, number in numbers.items():
        if number is not None and number.is_integer() and not _AS_WRITTEN.fullmatch(label):
            whole = str(int(number))
            spelled[label] = whole if all_whole or whole in labels else label
    return spelled


def voids(labels: set[str], reading: Reading) -> set[str]:
    """Those that are declared to mean no label, or that stand apart as a customary void does."""
    if given := reading.config.no_label:
        return set() if given == NONE else labels & {x.strip() for x in given.split(",")}
    found = {x for x in labels if as_number(x) in _VOID_NUMBERS or plain(x) in _VOID_NAMES}
    numbers = [x for x in map(as_number, labels - found) if x is not None]
    low, high = min(numbers, default=0), max(numbers, default=0)
    are_counted = not numbers or 2 * len(numbers) > high

    def stands_apart(void: float) -> bool:
        return low >= 0 if void < 0 else void > (high + 1 if are_counted else 2 * high)

    found = {x for x in found if stands_apart(as_number(x) or np.inf)}
    if not found or len(labels - found) < 2:  # Such as -1 and 1, or 0 and 255.
        return set()
    if labels == {"-1", "0", "1"} or (not are_counted and any(map(str.isdecimal, found))):
        void = ",".join(sorted(found))
        raise reading.ambiguous(
            f"Beside the labels {some(sorted(labels - found))}, {void} may be a class.",
            [("no_label", NONE, "if it is"), ("no_label", void, "if it means no label")],
        )
    reading.warn(
        f"{some(sorted(found))} means no label. {reading.field('no_label', NONE)} makes it a class."
    )
    return found


def without_voids(entries: list[Entry], reading: Reading) -> list[Entry]:
    found = voids({label for entry in entries for label in entry.labels or ()}, reading)
    return [
        entry._replace(labels=tuple(x for x in entry.labels if x not in found) or None)
        if entry.labels and found.intersection(entry.labels)
        else entry
        for entry in entries
    ]


def are_marks(cells: Sequence[str]) -> bool:
    return all(is_missing(cell) or as_mark(cell) in (-1, 0, 1) for cell in set(cells))


def from_marks(columns: Mapping[str, Sequence[str]], name: str) -> list[Labels]:
    """A column for each class. Beside zeros, an empty cell makes its image's labels unknown."""
    values = {cell: as_mark(cell) for cells in columns.values() for cell in set(cells)}
    if {-1, 0} <= set(values.values()):
        raise InputError(
            f"The columns {some(columns)} of {name} hold 1, 0 and -1, so -1 may mean absent or "
            "unsure. Replace it with 0 or 1, or with nothing to leave its image unlabelled."
        )
    has_noes = bool({-1, 0} & set(values.values()))
    return [
        None
        if has_noes and any(values[cell] is None for cell in row)
        else tuple(x for x, cell in zip(columns, row, strict=True) if values[cell] == 1)
        for row in zip(*columns.values(), strict=True)
    ]


def number_classes(
    entries: Sequence[Entry], reading: Reading
) -> tuple[tuple[int | str, ...], np.ndarray | None]:
    """The classes in order, and each image's number; or its marks, if some have several."""
    texts = sorted({label for entry in entries for label in entry.labels or ()})
    are_numbers = all(re.fullmatch("0|-?[1-9][0-9]{0,16}", text) for text in texts)
    texts = sorted(texts, key=int) if are_numbers else texts
    names = tuple(int(text) if are_numbers else text for text in texts)
    if len(names) < 2:
        if names:
            reading.say(f"The only label is {names[0]!r}, so labels are ignored.")
        return (), None
    if unknown := [entry.name for entry in entries if entry.labels is None]:
        reading.warn(
            f"No label is given for {counted(len(unknown), 'image')} ({some(unknown)}). "
            "Clustering learns from those, but no classifier does, and none is scored."
        )
    _warn_of_look_alikes(texts, reading)
    numbers = {text: number for number, text in enumerate(texts)}
    if not (odd := [x for x in entries if x.labels is not None and len(x.labels) != 1]):
        classes = [numbers[entry.labels[0]] if entry.labels else -1 for entry in entries]
        return names, np.array(classes, np.int32)
    reading.warn(
        f"This is multi-label data, with several labels or none on {counted(len(odd), 'image')}: "
        f"{odd[0].name} has {some(odd[0].labels or ['none'])}."
    )
    if len(entries) * len(names) > _storage.LARGEST_IN_MEMORY:
        raise InputError(
            f"{len(names):,} different labels are too many. Name the column that holds the "
            f"classes with {reading.field('label_column')}."
        )
    marks = np.zeros((len(entries), len(names)), bool)
    for row, entry in enumerate(entries):
        marks[row, [numbers[label] for label in entry.labels or ()]] = True
    return names, marks


def _warn_of_look_alikes(labels: list[str], reading: Reading) -> None:
    spellings: dict[object, str] = {}
    pairs = []
    for label in labels:
        key = (plain(label) or label) if (number := as_number(label)) is None else number
        if (other := spellings.setdefault(key, label)) != label:
            pairs.append(f"{other!r} and {label!r}")
    if pairs:
        reading.warn(f"These labels look alike, but are taken as different classes: {some(pairs)}.")
