"""What the kernels that cast votes share.

A vector holds one *block* of parent types. A pass over a window works on a few columns of the 4x4
votes, whose sums fit the registers: a diagonal Gaussian treats its 16 dimensions apart. Casting
votes again is faster than reading them from any cache but the first.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native import runtime
from scae_jax.kernels.cpu.native.call import Refs
from scae_jax.kernels.cpu.native.language import (
    LANES,
    Array,
    Operand,
    Span,
    Value,
    Variable,
    accumulators,
    loop,
)

ROWS = COLUMNS = 4

Entry = tuple[Value, Operand]  # The column and the row of one number in a vote.
Start = Callable[[Entry], Value]
Entries = Iterator[tuple[Entry, Value]]
Pass = Iterator[tuple[Value, Entries]]


def abreast() -> int:
    """How many columns or rows to take at once. Wide vectors come with twice the registers."""
    return 2 if runtime.has_wide_vectors() else 1


def passes() -> Iterator[list[Entry]]:
    for first in loop(0, COLUMNS, abreast()):
        columns = [first + i for i in range(abreast())]
        yield [(column, row) for row in range(ROWS) for column in columns]


def terms(refs: Refs, row: Operand) -> list[tuple[Operand, Operand]]:
    """The (pose entry, weight) pairs whose products sum to one entry of a column of votes."""
    if refs.weights.shape[3] == ROWS:
        return [(COLUMNS * row + inner, inner) for inner in range(ROWS)]
    return [(inner, 16 * row + inner) for inner in range(16)]  # Poses as plain vectors.


def votes(
    parents: "Parents",
    pose: Array,
    weights: Mapping[Value, Array],
    n: Value,
    entries: Iterable[Entry],
    start: Start | None = None,
) -> Entries:
    """Those entries of a vote, each plus its `start`, which a fused sum adds for nothing.

    `weights` are by column. Each number of the pose is loaded only when its turn comes.
    """
    refs = parents.refs
    for row, group in itertools.groupby(entries, key=lambda entry: entry[1]):
        addends = {entry: [start(entry)] if start else [] for entry in group}
        for column, _ in addends if hasattr(refs, "offsets") else ():
            addends[column, row].append(refs.offsets[n, row, column])
        for column, _ in addends if hasattr(refs, "shifts") else ():
            addends[column, row].append(refs.shifts[parents.block, column, n, row, :])
        for i, k in terms(refs, row):
            factor = pose.volatile[i]
            for entry, so_far in addends.items():
                addends[entry] = [fn.total([*so_far, weights[entry[0]][k, :] * factor])]
        yield from ((entry, total) for entry, (total,) in addends.items())


@dataclasses.dataclass(frozen=True)
class Parents:
    """One block of parent types, at one position of one example."""

    refs: Refs
    example: Value
    position: Value
    block: Value

    def sums(self, count: int) -> list[Variable]:
        return accumulators(count, self.refs.is_parent.shape[1])

    def children(self) -> Iterator[tuple[Value, Value]]:
        """Each one's index in the window, and in the example."""
        _, lines, length = self.refs.uniform.shape
        for line in loop(lines):
            first = self.refs.line_starts[self.position, line]
            for step in loop(length):
                yield line * length + step, first + step

    def votes(self, entries: Sequence[Entry], start: Start | None, *, keep: bool) -> Pass:
        """Each index in the window, and its `votes`. With `keep`, `again` may follow."""
        refs = self.refs
        for n, child in self.children():
            weights = {column: refs.weights.at(self.block, column, n) for column, _ in entries}
            cast = votes(self, refs.pose.at(self.example, child), weights, n, entries, start)
            yield n, self._keeping(n, cast) if keep and abreast() == 1 else cast

    def again(self, entries: Sequence[Entry], start: Start, *, kept_with_start: bool) -> Pass:
        """One column of narrow vectors is still in the first cache. Others are cast anew."""
        if abreast() > 1:
            yield from self.votes(entries, start, keep=False)
            return
        for n in loop(self.refs.kept.shape[0]):
            kept = ((entry, self.refs.kept[n, entry[1], :]) for entry in entries)
            yield n, kept if kept_with_start else ((entry, x + start(entry)) for entry, x in kept)

    def _keeping(self, n: Value, cast: Entries) -> Entries:
        for entry, vote in cast:
            self.refs.kept[n, entry[1], :] = vote
            yield entry, vote

    def less_means(self, iteration: int) -> Start:
        """They are read each time, since they would crowd the registers."""
        minus_mean = self.at(self.refs.minus_mean, iteration).volatile
        return lambda entry: minus_mean[*entry, :]

    def prefetch(self, iteration: int, n: Value, ahead: int = 0) -> None:
        """Starts to fetch an assignment from main memory, for this block or one so far `ahead`."""
        if iteration and hasattr(self.refs, "assignments"):
            assignments = self.slot(self.refs.assignments, self.example, iteration - 1)
            assignments.at(n + ahead * assignments.shape[0]).prefetch()

    def at(self, statistic: Array, iteration: int) -> Array:
        return statistic.at(self.example, iteration, self.position, self.block)

    def slot(self, per_vote: Array, *leading: Operand) -> Array:
        """[N, lanes] of an array with a number for every vote."""
        return per_vote.at(*leading, self.position, self.block)

    def assignment(self, iteration: int, n: Value) -> Value:
        refs = self.refs
        if iteration == 0:
            return refs.is_parent[self.block, :] * refs.uniform.at(self.position).reshape(-1)[n]
        return self.slot(refs.assignments, self.example, iteration - 1)[n, :]


def all_parents(refs: Refs, example: Value) -> Iterator[Parents]:
    for position in loop(refs.uniform.shape[0]):
        for block in loop(refs.is_parent.shape[0]):
            yield Parents(refs, example, position, block)


def over_parents(
    refs: Refs, fold: Callable[[Sequence[Value]], Value]
) -> Iterator[tuple[Span, Value]]:
    """Folds the lanes of `refs.per_child`, for a vector of children at a time."""
    for first in loop(0, refs.per_child.shape[0], LANES):
        yield Span(first), fold([refs.per_child[first + i, :] for i in range(LANES)])
