"""The last pass of a backward kernel: from slopes to the gradients of poses and weights.

A vote's gradient is a sum of straight lines in the vote, each times a *factor* of that vote. A
*run* of the window's children goes through every position before the next does, so that its
weights and their gradients stay in the first cache.
"""

from collections.abc import Callable, Iterator

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs
from scae_jax.kernels.cpu.native.language import Array, Span, Value, accumulators, loop
from scae_jax.kernels.cpu.routing.votes import COLUMNS, ROWS, Parents, abreast, terms, votes

INTERCEPT, SLOPE = range(2)  # Level lines have only the first.


def undo_votes(
    refs: Refs,
    example: Value,
    task: Value,
    factors: Callable[[Parents, Value, Value], list[Value]],
    prefetch: Callable[[Parents, Value], None],
) -> None:
    """`factors` takes a child's indices in the window and the example, and `prefetch` the first."""
    (positions, _, length), (blocks, run) = refs.uniform.shape, refs.d_votes.shape[:2]
    refs.d_pose.at(example).fill(0.0)
    for first in loop(0, refs.weights.shape[2], run):
        refs.d_run_weights.fill(0.0)
        for own, whole in _run_places(refs, first):
            refs.run_weights[*own, :] = refs.weights[*whole, :]
        for position in loop(positions):
            first_child = refs.line_starts[position, first // length] + first % length
            poses = refs.pose.at(example, first_child).reshape(run, 16)
            for block in loop(blocks):
                parents = Parents(refs, example, position, block)
                for step in loop(run):
                    for i, factor in enumerate(factors(parents, first + step, first_child + step)):
                        refs.factors[step, i, :] = factor
                _vote_gradients(parents, task, first, poses)
            for step in loop(run):  # In one loop, the stores of one hide behind the other's sums.
                for block in loop(blocks):
                    prefetch(Parents(refs, example, position + 1, block), first + step)
                    _weight_gradients(refs, block, step, poses.at(step).volatile)
                _pose_gradient(refs, step, refs.d_pose.at(example, first_child + step))
        for own, whole in _run_places(refs, first):
            refs.d_weights[task, *whole, :] += refs.d_run_weights[*own, :]


def _run_places(refs: Refs, first: Value) -> Iterator[tuple[tuple[Value, ...], tuple[Value, ...]]]:
    """The index of each vector among a run's weights, and among all."""
    blocks, run, columns, slots, _ = refs.run_weights.shape
    for block in loop(blocks):
        for step in loop(run):
            for column in loop(columns):
                for slot in loop(slots):
                    yield (block, step, column, slot), (block, column, first + step, slot)


def _vote_gradients(parents: Parents, task: Value, first: Value, poses: Array) -> None:
    refs, block, slopes = parents.refs, parents.block, parents.slot(parents.refs.slopes)
    (run, count, _), parts = refs.factors.shape, range(slopes.shape[-2])
    for column in loop(COLUMNS):
        for top in loop(0, ROWS, abreast()):
            entries = [(column, top + i) for i in range(abreast())]
            lines = {
                (e, x): [slopes[*e, i, x, :] for i in range(count)] for e in entries for x in parts
            }
            for step in loop(run):
                n, factors = first + step, [refs.factors[step, i, :] for i in range(count)]
                weights, pose = {column: refs.run_weights.at(block, step, column)}, poses.at(step)
                cast = dict(votes(parents, pose, weights, n, entries) if SLOPE in parts else ())
                for entry in entries:
                    d_vote = fn.dot(factors, lines[entry, INTERCEPT])
                    if cast:
                        d_vote = d_vote + fn.dot(factors, lines[entry, SLOPE]) * cast[entry]
                    refs.d_votes[block, step, *entry, :] = d_vote
                    if hasattr(refs, "shifts"):
                        refs.d_shifts[task, block, column, n, entry[1], :] += d_vote


def _weight_gradients(refs: Refs, block: Value, step: Value, pose: Array) -> None:
    d_weights = refs.d_run_weights.at(block, step).volatile
    for left in range(0, COLUMNS, 2 * abreast()):  # They share each pose entry that is loaded.
        columns = range(left, left + 2 * abreast())
        d_votes = [[refs.d_votes[block, step, c, r, :] for c in columns] for r in range(ROWS)]
        for slot in range(d_weights.shape[1]):
            sums = [d_weights[column, slot, :] for column in columns]
            for row in range(ROWS):
                for entry in (pose[i] for i, k in terms(refs, row) if k == slot):
                    sums = [x + d * entry for x, d in zip(sums, d_votes[row], strict=True)]
            for column, total in zip(columns, sums, strict=True):
                d_weights[column, slot, :] = total


def _pose_gradient(refs: Refs, step: Value, d_pose: Array) -> None:
    blocks, lanes = refs.is_parent.shape
    for first in range(0, 16, lanes):  # So much of a pose fits the registers.
        sums = dict(enumerate(accumulators(lanes, lanes), first))
        for block in loop(blocks):
            for column in range(COLUMNS):
                for row in range(ROWS):
                    d_vote = refs.d_votes[block, step, column, row, :]
                    for entry, slot in terms(refs, row):
                        if isinstance(entry, int) and entry in sums:
                            sums[entry] += d_vote * refs.run_weights[block, step, column, slot, :]
        d_pose[Span(first, lanes)] += fn.sum_each(list(sums.values()))
