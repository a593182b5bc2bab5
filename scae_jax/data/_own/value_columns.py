"""Which columns of a table hold the values of each example, and in what order."""

import collections
import itertools
import re
from collections.abc import Sequence

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data._config import NONE, Reading
from scae_jax.data._own import columns as roles
from scae_jax.data._own.columns import Column
from scae_jax.data._own.labels import are_marks, as_number, is_missing
from scae_jax.data._own.names import plain, some, words
from scae_jax.data._own.numerals import is_numeral
from scae_jax.data._own.tables import Table

FEWEST_VALUES = 16  # Of an image or a signal.
_SAMPLED_ROWS, _SHORTEST_RUN = 20, 3
_POSITION = re.compile(r"[-+]?\d+(?:[-.,:/ T]\d+|[eE][-+]?\d+)*")  # 7, -0.004, 2020-01-31 12:00
_CHANNEL = re.compile(r"(?<![a-z])(ch|chan|channel|lead|axis|sensor|dim)[ _.-]?\d+", re.I)


def pixel_columns(headings: list[str]) -> tuple[list[int], tuple[int, ...]]:
    """The most columns whose headings differ only in numbers; and an image's sides."""
    if not any(headings):
        return list(range(len(headings))), ()
    run = max(_runs(dict(enumerate(headings))), key=len, default=[])
    if not _are_counted([headings[n] for n in run]):
        return run, ()
    places = {n: tuple(map(int, re.findall(r"\d+", headings[n]))) for n in run}
    sides = tuple(len(set(numbers)) for numbers in itertools.zip_longest(*places.values()))
    return sorted(run, key=places.__getitem__), sides if len(sides) == 2 else ()


def are_numbered(headings: list[str]) -> bool:
    """Whether they only count the columns, or are absent, and so any one may be a label."""
    forms = {re.sub(r"\d+", "0", heading, count=1) for heading in headings}
    return len(forms) == 1 and _are_counted(headings)


def _runs(headings: dict[int, str]) -> list[list[int]]:
    runs = collections.defaultdict[str, list[int]](list)
    for n, heading in headings.items():
        if _POSITION.search(heading):
            runs[plain(_POSITION.sub(" ", heading))].append(n)
    return [run for run in runs.values() if len(run) >= _SHORTEST_RUN]


def _are_counted(headings: list[str]) -> bool:
    """Numbered with whole numbers, which have no sign."""
    return not any(re.search(r"\d[.,]\d|(?<![^\W_])-\d", heading) for heading in headings)


def value_columns(table: Table, reading: Reading, known: Sequence[str], count: int) -> list[int]:
    """Of signals, bands or features. A model has the `known` headings, and `count` values."""
    rows = np.unique(np.linspace(0, len(table) - 1, _SAMPLED_ROWS).astype(int))
    every = list(map(Column, table.headings, itertools.count(1), table.sample(rows)))
    places = {heading: n for n, heading in enumerate(table.headings)}
    by_name = [places[x] for x in known] if set(known) <= places.keys() else []
    if text := reading.config.image_column:
        return by_name or _named(every, text, reading.field("image_column"), table.name)
    if by_name and reading.example != "signal":  # A longer signal is not cut.
        return by_name
    is_headed, has_x = any(places), "x" in map(plain, places)
    free = [x for x in every if not (is_headed and roles.has_a_role(x, has_x=has_x))]
    found = [x.number - 1 for x in free if _holds_numbers(x, table)]
    if len(found) != count:
        given = roles.given_roles(every, reading, table.name).values()
        found = sorted({*found} - {column.number - 1 for own in given for column in own})
    run = sorted(itertools.chain(*_runs({n: table.headings[n] for n in found})))
    run = [n for n in found if run[0] <= n <= run[-1]] if len(run) >= FEWEST_VALUES else []
    if run and (reading.example != "features" or len(run) == count):
        found = run
    if is_headed:  # Only among numbered ones is an empty column of use.
        found = sorted({*run, *(n for n in found if any(every[n].cells) or any(table.cells(n)))})
    headed = (roles.headed_labels([column], has_x=has_x) for column in every)
    if is_headed and len(found) != count and not reading.config.label_column and not any(headed):
        classes = _classes_among([every[n] for n in sorted({*found} - {*run})], table, reading)
        found = [n for n in found if n + 1 not in classes]
    if by_name and {*by_name} >= {*found}:
        return by_name
    headings = [table.headings[n] for n in found]
    if not run or not _are_counted(headings):
        return found
    counted = sorted(found, key=lambda n: [x.zfill(20) for x in words(table.headings[n])])
    if headings == sorted(headings):  # As text, which puts t10 before t2.
        return counted
    if (
        reading.example == "signal"
        and are_numbered(headings)
        and counted not in (found, found[::-1])
    ):
        reading.warn(f"The headings of {table.name} are out of order. Samples keep the file's.")
    return found


def _named(every: list[Column], text: str, field: str, name: str) -> list[int]:
    found: list[int] = []
    for part in roles.listed(text, every):
        ends = [roles.named_column(every, x, field, name).number for x in part.split("..")]
        found += range(min(ends) - 1, max(ends))
    return found


def _holds_numbers(column: Column, table: Table) -> bool:
    """Mostly, and not just to count the rows."""
    n = column.number - 1
    cells = [x for x in column.cells if not is_missing(x)]
    cells = cells or [x for x in table.cells(n) if not is_missing(x)]
    if not cells and n == len(table.columns) - 1 and not column.heading:  # A last delimiter.
        return any(table.cells(n)) or not any(table.cells(n - 1))
    if n == 0 and table.columns[1:] and _counts_rows(table, 0) and not _counts_rows(table, 1):
        return False
    return 2 * sum(map(is_numeral, cells)) >= len(cells)


def _counts_rows(table: Table, column: int) -> bool:
    cells = table.cells(column)
    return len(cells) > 5 and any(
        cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1)
    )


def _classes_among(columns: list[Column], table: Table, reading: Reading) -> list[int]:
    """The numbers of those that may hold labels, though no heading says so."""

    def are_whole(cells: Sequence[str]) -> bool:
        return all((as_number(cell) or 0) % 1 == 0 for cell in cells)

    whole = [x._replace(cells=table.cells(x.number - 1)) for x in columns if are_whole(x.cells)]
    found = [x for x in whole if are_whole(x.cells) and 1 < len({*x.cells}) <= len(table) / 2]
    found = [x for x in found if not roles.NO_LABELS.fullmatch(plain(x.heading))]
    if found[1:] and all(are_marks(x.cells) for x in found) and not reading.model:
        raise reading.ambiguous(
            f"The columns of 0 and 1 in {table.name} may be features or labels.",
            [
                *(("label_column", x, "for that one") for x in found[::-1][:12]),
                ("label_column", ",".join(map(str, found[-2:])), "for several"),
                ("label_column", NONE, "for no labels"),
            ],
        )
    return [column.number for column in found]


def channels_of(headings: list[str], reading: Reading, name: str) -> np.ndarray:
    """[length, channels]: where each sample of a signal is, among these headings."""

    def divided(position: int) -> dict[str, list[tuple[str, int]]]:
        channels = collections.defaultdict[str, list[tuple[str, int]]](list)
        for n, heading in enumerate(headings):
            times = _POSITION.findall(_CHANNEL.sub("", heading)) or _POSITION.findall(heading)
            time = times[position] if times else ""
            cut = heading.rpartition if position else heading.partition
            channels[plain(" ".join(cut(time)[::2])) if time else heading].append((time, n))
        return channels

    channels = min(divided(-1), divided(0), key=len)
    has_repeats = any(headings) and len(set(headings)) < len(headings)
    if not has_repeats and len(channels) in (1, len(headings)):
        return np.arange(len(headings))[:, None]
    times = {tuple(time for time, _ in own) for own in channels.values()}
    is_long = len(channels) ** 2 <= len(headings) or _CHANNEL.search(headings[0])
    if len(times) == 1 and is_long and not has_repeats:
        reading.say(f"In {name}, the channels are {some(channels, 6)}.")
        return np.transpose([[n for _, n in own] for own in channels.values()])
    raise reading.ambiguous(
        f"The headings of {name} repeat, or are of several kinds, so they may "
        "be of several channels. Those are read if they are headed as in ch0_t0, ch0_t1, ch1_t0.",
        [
            ("shape", "NW", "for one signal, in the file's order"),
            ("image_column", "FIRST..LAST", "for only those columns"),
        ],
    )


def check_names(headings: list[str], known: Sequence[str], reading: Reading, name: str) -> None:
    """Columns of other names are taken in order, unless a name shows that to be wrong."""
    if not any(headings) or not (missing := sorted({*known} - {*headings})):
        return
    doubt = f"{name} lacks the columns {some(map(repr, missing))}, which training has."
    moved = {x for x, own in zip(known, headings, strict=False) if x != own} & {*headings}
    if moved or len(headings) != len(known):
        raise InputError(f"{doubt} Add or rename them.")
    reading.warn(f"{doubt} Its own are taken in their order.")
