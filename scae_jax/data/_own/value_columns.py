"""Which columns of a table hold the values of each example, and in what order."""

import collections
import math
import re
from collections.abc import Sequence

import numpy as np

from scae_jax.data._config import NONE, Reading
from scae_jax.data._layouts import parse_shape
from scae_jax.data._own import columns as roles
from scae_jax.data._own.columns import Column
from scae_jax.data._own.labels import as_number, is_missing
from scae_jax.data._own.names import plain, some, take_split, words
from scae_jax.data._own.numerals import is_numeral
from scae_jax.data._own.tables import Table

FEWEST_VALUES = 16  # Of an image or a signal.
_SAMPLED_ROWS, _SHORTEST_RUN = 20, 3
_POSITION = r"[-+]?\d+(?:[-.,:/ T]\d+|[eE][-+]?\d+)*"  # 7, -0.004, 2020-01-31 12:00
_CHANNEL = r"(?i:(?<![a-z])(?:ch|chan|channel|lead|axis|sensor|dim)[ _.-]?\d+)"


def value_columns(table: Table, reading: Reading, known: Sequence[str]) -> list[int]:
    """Those of numbers that have no other role. `known` are their headings in training."""
    step, places = 1 + len(table) // _SAMPLED_ROWS, {x: n for n, x in enumerate(table.headings)}
    every = [Column(x, n + 1, table.cells(n, step)) for n, x in enumerate(table.headings)]
    by_name = [places[x] for x in known] if set(known) <= places.keys() else []
    if reading.config.image_column:
        return by_name or [x.number - 1 for x in roles.named(every, "image", table.name, reading)]
    free = [x for x in every if not (any(places) and roles.has_a_role(x, table.headings))]
    found = [x.number - 1 for x in free if _holds_numbers(x, table)]
    if len(found) != _known_size(reading) and len(found) > 1:
        given = roles.given_roles(every, reading, table.name).values()
        found = sorted({*found} - {column.number - 1 for own in given for column in own})
    run = _numbered(found, table, reading)
    if by_name and (reading.example != "signal" or {*run} <= {*by_name}):  # No signal is cut.
        return by_name
    if not run or (reading.example == "features" and len(run) != _known_size(reading)):
        return [] if reading.example == "image" else found
    headings = [table.headings[n] for n in run]
    is_whole = not any(re.search(r"\d[.,]\d|(?<![^\W_])-\d", x) for x in headings)
    counted = sorted(run, key=lambda n: [x.zfill(20) for x in words(table.headings[n])])
    if is_whole and (reading.example == "image" or headings == sorted(headings)):  # t10, then t2.
        return counted
    are_alike = len({re.sub(r"\d+", "", x, count=1) for x in headings}) == 1
    if is_whole and are_alike and counted not in (run, run[::-1]):
        reading.warn(f"The headings of {table.name} are out of order. Values keep the file's.")
    return run


def _holds_numbers(column: Column, table: Table) -> bool:
    """Mostly, and not just to count the rows. An empty one pads, if it is numbered or says NaN."""
    n, counts = column.number - 1, [str(row) for row in range(len(table) + 1) if column.number == 1]
    if n == 0 and len(table) > 5 and table.cells(0) in (counts[1:], counts[:-1]):
        return len(table.columns) > 1 and table.cells(1) in (counts[1:], counts[:-1])
    cells = [x for x in column.cells if not is_missing(x)]
    if cells := cells or [x for x in table.cells(n) if not is_missing(x)]:
        return 2 * sum(is_numeral(x.strip("()-%$€£ ")) for x in cells) >= len(cells)
    return bool(re.search(r"\d", column.heading) if column.heading else any(column.cells))


def _numbered(found: list[int], table: Table, reading: Reading) -> list[int]:
    """From the first to the last that are headed alike, but for a number. All, without headings."""
    runs = collections.defaultdict[str, list[int]](list)
    for n in found:
        if re.search(r"\d|^$", table.headings[n]):
            runs[plain(re.sub(_POSITION, " ", table.headings[n]))].append(n)
    if reading.example == "image":
        return max(runs.values(), key=len, default=[])
    alike = sorted(n for run in runs.values() if len(run) >= _SHORTEST_RUN for n in run)
    return [n for n in found if alike[0] <= n <= alike[-1]] if len(alike) >= FEWEST_VALUES else []


def _known_size(reading: Reading) -> int:
    """How many values a model takes, or 0."""
    model = None if reading.config.shape else reading.model
    return math.prod(model.layout.sizes if model.layout else model.image_shape) if model else 0


def _fits(count: int, reading: Reading) -> bool:
    """Whether an example may have so many values."""
    layout = parse_shape(reading.config.shape)
    if size := _known_size(reading) if isinstance(layout, str) else math.prod(layout.sizes):
        return count == size
    is_square = any(n * math.isqrt(count // n) ** 2 == count for n in (1, 3))
    return is_square or bool(layout) or reading.example != "image"


def label_among(table: Table, found: list[int], reading: Reading) -> int | None:
    """Where nothing says which is the label, it has whole numbers that repeat.

    It may be any named column, but only the first or the last of numbered ones.
    """
    rest = [roles.column_of(table, n) for n in sorted({*range(len(table.columns))} - {*found})]
    is_given = reading.config.label_column or reading.config.image_column
    is_headed = roles.headed_labels(rest, table.headings)
    if is_given or is_headed or len(found) < 2 or not _fits(len(found) - 1, reading):
        return None
    rivals = [x for x in rest if not (x.heading and roles.has_a_role(x, table.headings))]
    rivals = [x for x in rivals if _repeats(x, len(table) - 1) and not take_split(x.cells[0])[0]]
    named = sorted(n for n in {*found} - {*_numbered(found, table, reading)} if table.headings[n])
    if rivals and not named:
        return None
    columns = [roles.column_of(table, n) for n in named or (found[0], found[-1])]
    most = len(table) // 2 if named else len(table) - 1
    whole = [x for x in columns if _repeats(x, most) and _are_whole(x.cells)]
    is_needed = not _fits(len(found), reading)
    stands_out = bool(named) or not _are_whole(table.cells(found[len(found) // 2]))
    is_ucr = re.search(r"_(TRAIN|TEST)\.", table.name)
    # The few rows that a model is given say too little.
    is_plain = stands_out or is_ucr or (is_needed and not reading.model)
    if len(whole) == 1 and not rivals and is_plain:
        return whole[0].number - 1
    if not whole and not is_needed:
        return None
    readings = [("label_column", x, "if that is it") for x in [*rivals, *(whole or columns)]]
    raise reading.ambiguous(
        f"It is not plain which column of {table.name} holds the labels.",
        [*readings[:6], *readings[6:][-6:], ("label_column", NONE, "if none does")],
    )


def _repeats(column: Column, most: int) -> bool:
    return 1 < len({x for x in column.cells if not is_missing(x)}) <= most


def _are_whole(cells: Sequence[str]) -> bool:
    return all((as_number(cell) or 0) % 1 == 0 for cell in set(cells))


def channels_of(headings: list[str], is_meant: bool, name: str, reading: Reading) -> np.ndarray:
    """[length, channels]: where each sample is. A heading's last number is its time.

    The rest is its channel, if it is written as ch0, or if channels are known to be meant.
    """
    channels = collections.defaultdict[str, dict[int, str]](dict)
    for n, heading in enumerate(headings):
        rest = re.sub(_CHANNEL, "", heading)
        time = ["", *re.findall(_POSITION, rest)][-1]
        kind = [*re.findall(_CHANNEL, heading), *rest.rsplit(time or " ", 1)]
        channels[plain(" ".join(kind)) if time else heading][n] = time
    has_repeats = any(headings) and len(set(headings)) < len(headings)
    if not has_repeats and len(channels) in (1, len(headings)):
        return np.arange(len(headings))[:, None]
    are_alike = not has_repeats and len({tuple(x.values()) for x in channels.values()}) == 1
    if are_alike and (is_meant or re.search(_CHANNEL, headings[0])):
        reading.say(f"In {name}, the channels are {some(channels, 6)}.")
        return np.transpose(list(map(list, channels.values())))
    raise reading.ambiguous(
        f"{name} has runs of headings, which may be channels, as ch0_t0 and ch1_t0 would be.",
        [("shape", "NWC", f"for the channels {some(channels)}")] * are_alike
        + [("shape", "NW", "for one signal"), ("image_column", "FIRST..LAST", "for some columns")],
    )
