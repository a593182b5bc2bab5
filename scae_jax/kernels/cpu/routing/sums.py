"""The kernel of the sums over votes, and of their gradients. `vote_sums.py` names the arrays."""

import functools

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs, share
from scae_jax.kernels.cpu.native.language import Array, Value, loop, where
from scae_jax.kernels.cpu.routing.vote_gradients import INTERCEPT, SLOPE, undo_votes
from scae_jax.kernels.cpu.routing.votes import Entry, Parents, all_parents, passes


def vote_sums(task: Value, refs: Refs) -> None:
    """A task takes one example; for a gradient, a share of them."""
    if not hasattr(refs, "d_weights"):
        return _sweep(refs, task)
    refs.d_weights.at(task).fill(0.0)
    if hasattr(refs, "shifts"):
        refs.d_shifts.at(task).fill(0.0)
    for example in loop(*share(task, refs.d_weights.shape[0], refs.pose.shape[0])):
        _sweep(refs, example)
        undo_votes(refs, example, task, lambda *at: [_r(*at)[:]], lambda *at: _r(*at).prefetch())


def _r(parents: Parents, n: Value, *_: Value) -> Array:
    return parents.refs.r.at(parents.example, parents.position, n, parents.block)


def _of(parents: Parents, array: Array, entry: Entry, *power: int) -> Array:
    column, row = entry
    return array.at(parents.example, parents.position, *power, row, column, parents.block).volatile


def _sweep(refs: Refs, example: Value) -> None:
    for parents in all_parents(refs, example):
        for entries in passes():
            _pass(parents, entries)


def _pass(parents: Parents, entries: list[Entry]) -> None:
    refs, of = parents.refs, functools.partial(_of, parents)
    start = (lambda entry: -of(refs.centre, entry)[:]) if hasattr(refs, "centre") else None
    powers = range(2 if start else 1)
    (total,), moments = parents.sums(1), {entry: parents.sums(len(powers)) for entry in entries}
    for n, cast in parents.votes(entries, start, keep=False):
        r = _r(parents, n)[:] if hasattr(refs, "r") else 0.0
        total += r
        terms = []
        for entry, deviation in cast:
            for k in powers:
                moments[entry][k] += r * deviation * deviation if k else r * deviation
            if hasattr(refs, "d_r"):
                x = [of(refs.coefficients, entry, k)[:] for k in powers]
                terms.append(deviation * (x[0] + x[1] * deviation if start else x[0]))
        if terms:
            d_r = refs.d_r.at(parents.example, parents.position, n, parents.block)
            d_r[:] = where(entries[0][0] > 0, d_r[:], 0.0) + fn.total(terms)
    for entry in entries:
        for k in powers if hasattr(refs, "d_coefficients") else ():
            of(refs.d_coefficients, entry, k)[:] = moments[entry][k]
        if hasattr(refs, "slopes"):
            line = parents.slot(refs.slopes).at(*entry, 0)
            line[INTERCEPT, :] = linear = of(refs.coefficients, entry, 0)[:]
            if start:
                line[SLOPE, :] = slope = of(refs.coefficients, entry, 1)[:] * 2.0
                line[INTERCEPT, :] += slope * start(entry)
                of(refs.d_centre, entry)[:] = -(linear * total + slope * moments[entry][0])
