"""The fused forward kernel of EM routing. A task routes one example."""

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs
from scae_jax.kernels.cpu.native.language import Value, where
from scae_jax.kernels.cpu.routing.votes import (
    Entry,
    Parents,
    abreast,
    all_parents,
    over_parents,
    passes,
)
from scae_jax.kernels.routing_problem import EPSILON

_IMPOSSIBLE = -3e38


def routing_forward(example: Value, refs: Refs) -> None:
    iterations = refs.gain.shape[0]
    for iteration in range(iterations):
        last = iteration == iterations - 1
        if not last:
            refs.per_child.fill(_IMPOSSIBLE)
        for parents in all_parents(refs, example):
            _fit(parents, iteration, last)
        if not last:
            _exponentiate(refs, example)


def _fit(parents: Parents, iteration: int, last: bool) -> None:
    """The M step; and the scores of the E step that follows."""
    refs, block = parents.refs, parents.block
    scores = parents.slot(refs.scores)
    total, log_spread = parents.sums(2)
    for n, child in parents.children():
        if iteration:  # The E step left its division for now.
            assignment = scores[n, :] * refs.scale[child]
            if hasattr(refs, "assignments"):
                parents.slot(refs.assignments, parents.example, iteration - 1)[n, :] = assignment
        else:
            assignment = parents.assignment(0, n)
        r = assignment * refs.activation[parents.example, child]
        refs.steps[n, 0, :] = step = r / fn.maximum(total + r, 1e-30)
        refs.steps[n, 1, :] = step * total
        total += r
        if not last:
            scores[n, :] = 0.0

    scale = 1.0 / (total + EPSILON)
    for entries in passes():
        sharpness = {}
        for entry, (minus_mean, squares) in _moments(parents, entries, iteration).items():
            # EPSILON draws the mean towards 0, and the spread is about that mean.
            shift = minus_mean * (scale * EPSILON)
            spread = (squares + total * shift * shift) * scale
            parents.at(refs.minus_mean, iteration)[*entry, :] = minus_mean * (total * scale)
            parents.at(refs.spread, iteration)[*entry, :] = spread
            variance = spread + refs.min_variance[block, :]
            sharpness[entry] = 0.5 / variance
            log_spread += fn.log(variance) * 0.5
        again = parents.again(entries, parents.less_means(iteration), kept_with_start=False)
        for n, deviations in () if last else again:
            score = scores[n, :]
            for entry, deviation in deviations:
                score = score - sharpness[entry] * deviation * deviation
            scores[n, :] = score

    unit_cost = refs.unit_cost[block, :] + log_spread
    logit = refs.bias[iteration, block, :] - total * unit_cost * refs.gain[iteration]
    parents.at(refs.total, iteration)[:] = total
    parents.at(refs.log_spread, iteration)[:] = log_spread
    parents.at(refs.logit, iteration)[:] = logit
    if not last:
        prior = where(
            refs.is_parent[block, :] > 0.0, fn.log_sigmoid(logit) - log_spread, _IMPOSSIBLE
        )
        for n, child in parents.children():
            scores[n, :] = score = scores[n, :] + prior
            # Or LLVM stores only the lanes that grew, which is slow.
            refs.per_child.volatile[child, :] = fn.maximum(score, refs.per_child[child, :])


def _moments(
    parents: Parents, entries: list[Entry], iteration: int
) -> dict[Entry, tuple[Value, Value]]:
    """Minus the weighted mean, and the sum of squares about it, in one pass of Welford's update."""
    minus_means, squares = (
        dict(zip(entries, parents.sums(len(entries)), strict=True)) for _ in range(2)
    )
    # One column alone would wait for its last means, if the sums of its votes started from them.
    start = minus_means.__getitem__ if abreast() > 1 else None
    for n, votes in parents.votes(entries, start, keep=iteration < parents.refs.gain.shape[0] - 1):
        parents.prefetch(iteration, n, ahead=1)
        step, weight = (parents.refs.steps[n, i, :] for i in range(2))
        for entry, vote in votes:
            deviation = vote if start else vote + minus_means[entry]
            minus_means[entry].set(minus_means[entry] - step * deviation)
            squares[entry] += weight * deviation * deviation
    return {entry: (minus_means[entry], squares[entry]) for entry in entries}


def _exponentiate(refs: Refs, example: Value) -> None:
    """Turns scores into weights, and finds the `scale` that makes each child's sum to 1."""
    for children, largest in over_parents(refs, fn.largest_of_each):
        refs.largest[children] = largest
    refs.per_child.fill(0.0)
    for parents in all_parents(refs, example):
        scores = parents.slot(refs.scores)
        for n, child in parents.children():
            scores[n, :] = weight = fn.exp(scores[n, :] - refs.largest[child])
            refs.per_child[child, :] += weight
    for children, total in over_parents(refs, fn.sum_each):
        refs.scale[children] = 1.0 / total
