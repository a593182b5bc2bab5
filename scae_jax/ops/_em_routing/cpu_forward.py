"""The fused forward kernel of EM routing. A task routes one example."""

from scae_jax.ops._em_routing.cpu_votes import COLUMNS, ROWS, Parents, all_parents, assignments_of
from scae_jax.ops._em_routing.problem import EPSILON
from scae_jax.ops._native import functions as fn
from scae_jax.ops._native.call import Refs
from scae_jax.ops._native.language import Array, Value, accumulators, loop, where

_IMPOSSIBLE = -3e38


def routing_forward(example: Value, refs: Refs) -> None:
    iterations = refs.gain.shape[0]
    for iteration in range(iterations):
        last = iteration == iterations - 1
        refs.per_child.fill(_IMPOSSIBLE)
        for parents in all_parents(refs, example):
            logits = None if last else parents.slot(assignments_of(refs, example), iteration)
            _fit(parents, iteration, logits)
        if not last:
            _exponentiate(refs, example, iteration)


def _fit(parents: Parents, iteration: int, logits: Array | None) -> None:
    """The M step. If there are `logits`, it fills them for the E step while it has the votes."""
    refs, block = parents.refs, parents.block
    total, log_spread = accumulators(2)
    for n in parents.window():
        assignment = parents.assignment(iteration, n)
        if iteration:  # The E step left its division for now.
            assignment = assignment * refs.scale[parents.child(n)]
            parents.slot(assignments_of(refs, parents.example), iteration - 1)[n, :] = assignment
        refs.r[n, :] = r = assignment * parents.child_activation(n)
        total += r
        if logits is not None:
            logits[n, :] = 0.0

    for column in loop(COLUMNS):
        means, spreads = _moments(parents, column, 1.0 / (total + EPSILON))
        variances = [spread + refs.min_variance[block, :] for spread in spreads]
        for row in range(ROWS):
            parents.at(refs.mean, iteration)[column, row, :] = means[row]
            parents.at(refs.spread, iteration)[column, row, :] = spreads[row]
            log_spread += fn.log(variances[row]) * 0.5
        if logits is not None:
            gains = [-0.5 / variance for variance in variances]
            for n in parents.window():
                deviations = [refs.votes[n, row, :] - means[row] for row in range(ROWS)]
                squares = [d * d * gain for d, gain in zip(deviations, gains, strict=True)]
                logits[n, :] = fn.total([logits[n, :], *squares])

    cost = total * (refs.unit_cost[block, :] + log_spread)
    logit = refs.bias[iteration, block, :] - cost * refs.gain[iteration]
    parents.at(refs.total, iteration)[:] = total
    parents.at(refs.logit, iteration)[:] = logit
    if logits is not None:
        prior = where(
            refs.is_parent[block, :] > 0.0, fn.log_sigmoid(logit) - log_spread, _IMPOSSIBLE
        )
        for n in parents.window():
            logits[n, :] = score = logits[n, :] + prior
            child = parents.child(n)
            refs.per_child[child, :] = fn.maximum(score, refs.per_child[child, :])


def _moments(parents: Parents, column: Value, scale: Value) -> tuple[list[Value], list[Value]]:
    """The weighted means and variances of one column. It leaves the votes in `refs.votes`."""
    refs = parents.refs
    sums = accumulators(ROWS)
    for n in parents.window():
        for row, vote in enumerate(parents.votes(column, n)):
            refs.votes[n, row, :] = vote
            sums[row] += refs.r[n, :] * vote
    means = [total * scale for total in sums]

    squares = accumulators(ROWS)
    for n in parents.window():
        for row in range(ROWS):
            deviation = refs.votes[n, row, :] - means[row]
            squares[row] += refs.r[n, :] * deviation * deviation
    return means, [total * scale for total in squares]


def _exponentiate(refs: Refs, example: Value, iteration: int) -> None:
    """Turns logits into weights, and finds the `scale` that makes each child's sum to 1."""
    for child in loop(refs.largest.shape[0]):
        refs.largest[child] = fn.largest_lane(refs.per_child[child, :])
    refs.per_child.fill(0.0)
    for parents in all_parents(refs, example):
        weights = parents.slot(assignments_of(refs, example), iteration)
        for n in parents.window():
            child = parents.child(n)
            weights[n, :] = weight = fn.exp(weights[n, :] - refs.largest[child])
            refs.per_child[child, :] += weight
    for child in loop(refs.scale.shape[0]):
        refs.scale[child] = 1.0 / fn.sum_lanes(refs.per_child[child, :])
