"""Finds the signals that are overlapping windows of one recording, and splits them apart."""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from scae_jax.data import _storage
from scae_jax.data._holding_out import hold_out, hold_out_groups, joined, one_class_each
from scae_jax.data._patches import divide_apart
from scae_jax.data._resizing import Pixels

_RUN, _RUN_OF_FLOATS = 16, 4  # So many samples in a row are not the same by chance.
_PREDICTORS = 8

Link = tuple[int, int, int]  # A signal, another, and how much later the first begins.


class Windows(NamedTuple):
    """As with patches, two share samples if their places are less than a length apart."""

    places: np.ndarray  # [N, 2]: a number for each one's recording, and where it begins in that.
    length: int


def find_windows(batches: Iterable[Pixels], copies: np.ndarray) -> Windows | None:
    """None if no signals overlap."""
    first = next(iter(batches)).values[:, 0]
    length, levels = first.shape[1], [len(np.unique(x[:99])) for x in np.moveaxis(first, 2, 0)]
    run = _RUN_OF_FLOATS if max(levels) > max(2000, first[:99, :, 0].size / 2) else _RUN
    if (run := min(run, length // 2)) < _RUN_OF_FLOATS:
        return None
    richest = (x.values[:, 0, :, np.argmax(levels)] for x in batches)
    signals = _storage.collect(richest, (len(copies), length), float)
    links = list[Link]()
    for symbols, own_run in (np.asarray, run), (_slopes, min(_RUN, length // 2)):
        if not (found := list(_links(signals, symbols, own_run))):
            continue
        # From their ends too, so that one match by chance does not break a recording in two.
        links += found + [(b, a, n) for a, b, n in _links(signals[:, ::-1], symbols, own_run)]
    if not any(offset for *_, offset in links):
        return None
    links += [(row, copy, 0) for row, copy in enumerate(copies.tolist()) if row != copy]
    return Windows(_places(links, len(signals), length), length)


def _slopes(signals: np.ndarray) -> np.ndarray:
    """What stays the same if each window has been standardised by itself."""
    steps = np.diff(signals)
    with np.errstate(invalid="ignore"):
        return np.round(7.3 * steps[:, 1:] / (abs(steps[:, 1:]) + abs(steps[:, :-1])))


def _links(
    signals: np.ndarray, symbols: Callable[[np.ndarray], np.ndarray], run: int
) -> Iterator[Link]:
    """Each signal's first run of symbols is sought in all others, and the nearest is checked."""
    weights, count = np.random.RandomState(0).uniform(1, 2, run), len(signals)
    sums = scipy.ndimage.correlate1d

    def keyed() -> Iterator[tuple[int, np.ndarray]]:
        """A number for each run, which is NaN where a gap or a flat stretch says too little."""
        for chunk in _storage.chunks(signals):
            own = symbols(signals[chunk])
            whole = slice(run // 2, own.shape[1] - (run - 1) // 2)
            changes = (np.diff(own, prepend=own[:, :1]) != 0).view(np.uint8)
            is_telling = sums(changes, np.r_[0, np.ones(run - 1)])[:, whole] >= run // 2
            yield chunk.start, np.where(is_telling, sums(own, weights)[:, whole], np.nan)

    starts, keys = np.zeros(count, int), np.zeros(count)
    for first, own in keyed():
        rows = np.arange(len(own))
        starts[first + rows] = np.isfinite(own).argmax(axis=1)
        keys[first + rows] = own[rows, starts[first + rows]]
    order = np.lexsort((-starts, keys))
    keys, starts = keys[order], starts[order]
    none = count * signals.shape[1]
    nearest = np.full(count, none)  # The offset times the count, plus the other's row.
    for first, own in keyed():
        ranks = np.searchsorted(keys, own).clip(max=count - 1)
        rows, places = np.nonzero(keys[ranks] == own)
        ranks = ranks[rows, places]
        offsets = places - starts[ranks]
        np.minimum.at(nearest, ranks, np.where(offsets > 0, offsets * count + first + rows, none))
    again = np.flatnonzero(keys[1:] == keys[:-1]) + 1  # These begin with the run of the one before.
    nearest[again] = (starts[again - 1] - starts[again]) * count + order[again - 1]
    for row, code in zip(order.tolist(), nearest.tolist(), strict=True):
        offset, other = divmod(code, count)
        if code == none:
            continue
        if _are_same(signals[row, : -offset or None], signals[other, offset:], run):
            yield row, other, offset


def _are_same(one: np.ndarray, other: np.ndarray, run: int) -> bool:
    """Exactly; or but for scale, if that holds even of their noise, which two sines lack."""
    both = np.stack([one, other])[:, np.isfinite(one + other)]
    if (both[0] == both[1]).all():  # Of few levels, a short stretch may be so by chance.
        return bool(np.count_nonzero(np.diff(both[0])) * np.log2(len(set(both[0]))) >= 1.5 * run)
    if both.shape[1] < 4 * _PREDICTORS or not both.std(axis=1).all():
        return False
    one, other = (both - both.mean(axis=1, keepdims=True)) / both.std(axis=1, keepdims=True)
    if (error := np.std(one - other)) > 0.01:
        return False
    runs = sliding_window_view(np.diff(one), _PREDICTORS)
    noise = runs @ np.linalg.svd(runs, full_matrices=False)[2][-1]  # What no filter predicts.
    return bool(10 * error + 1e-4 < np.quantile(abs(noise), 0.1))


def _places(links: list[Link], count: int, length: int) -> np.ndarray:
    neighbours = collections.defaultdict[int, list[tuple[int, int]]](list)
    for row, other, offset in links:
        neighbours[other].append((row, offset))
        neighbours[row].append((other, -offset))
    places: dict[int, tuple[int, int]] = {}
    for first in range(count):
        waiting = [(first, 0)]
        while waiting:
            row, start = waiting.pop()
            if row not in places:
                places[row] = first, start
                waiting += [(other, start + offset) for other, offset in neighbours[row]]
    found = np.array([places[row] for row in range(count)])
    return found * [np.ptp(found[:, 1]) + length, 1]


def hold_out_windows(
    windows: Windows,
    names: np.ndarray | None,
    labels: np.ndarray,
    share: float,
    known: np.ndarray,
    most: float = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Which train, and which are held out: whole recordings, joined by any `names` of groups.

    If that leaves a class out, or takes more than the share `most`, one end of each class is held
    out, and the windows that overlap it do neither. A named group is never cut.
    """
    _, firsts, numbers = np.unique(windows.places[:, 0], return_index=True, return_inverse=True)
    groups, classes = joined(names, firsts[numbers]), one_class_each(labels)
    held = hold_out_groups(numbers if groups is None else groups, labels, share, known)
    is_fair = set(classes[known][hold_out(labels[known], share)]) <= set(classes[held])
    if (is_fair and held.mean() <= most) or (names is not None and any(names)):
        return ~held, held
    is_train, is_end = divide_apart(windows.places, classes, share, windows.length)
    return (is_train, is_end) if is_end.any() else (~held, held)
