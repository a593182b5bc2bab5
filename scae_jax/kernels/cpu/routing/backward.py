"""The fused backward kernel of EM routing. A task takes a share of the examples.

First the iterations are undone, last to first, keeping one number per vote and a few *slopes*
per parent. Then one more pass adds up each vote's gradient from all the iterations, and turns
it into the gradients of its pose and weights. With d = vote - mean, an iteration gives

    d r = sum over dimensions of d (linear + quadratic d), plus a constant per parent
    d vote = r (linear + 2 quadratic d) - d_scores precision d
"""

from collections.abc import Mapping

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs, share
from scae_jax.kernels.cpu.native.language import Value, loop
from scae_jax.kernels.cpu.routing.vote_gradients import INTERCEPT, SLOPE, undo_votes
from scae_jax.kernels.cpu.routing.votes import (
    COLUMNS,
    Entry,
    Parents,
    all_parents,
    over_parents,
    passes,
)
from scae_jax.kernels.routing_problem import EPSILON


def routing_backward(task: Value, refs: Refs) -> None:
    for name in ("weights", "bias", "gain", "unit_cost", "min_variance"):
        getattr(refs, f"d_{name}").at(task).fill(0.0)
    for example in loop(*_shrinking_share(task, refs.d_weights.shape[0], refs.activation.shape[0])):
        refs.d_children.fill(0.0)
        for iteration in reversed(range(refs.gain.shape[0])):
            refs.per_child.fill(0.0)
            for parents in all_parents(refs, example):
                _undo_iteration(parents, task, iteration)
            for children, d_child in over_parents(refs, fn.sum_each):
                refs.d_child[children] = d_child
                refs.d_children[children] += d_child
        for child in loop(refs.activation.shape[1]):
            refs.d_activation[example, child] = refs.d_children[child]
        undo_votes(refs, example, task, _factors, _prefetch_factors)


def _factors(parents: Parents, n: Value, child: Value) -> list[Value]:
    """Of a vote's lines: r for every iteration, and then d_scores for every E step."""
    refs, iterations = parents.refs, range(parents.refs.gain.shape[0])
    activation = refs.activation[parents.example, child]
    factors = [parents.assignment(t, n) * activation for t in iterations]
    return factors + [parents.slot(refs.d_scores, t)[n, :] for t in iterations[:-1]]


def _prefetch_factors(parents: Parents, n: Value) -> None:
    for t in range(parents.refs.gain.shape[0] - 1):
        parents.prefetch(t + 1, n)
        parents.slot(parents.refs.d_scores, t).at(n).prefetch()


def _shrinking_share(task: Value, tasks: int, examples: int) -> tuple[Value, Value]:
    """The last tasks are the shortest, so that no thread waits long for another at the end."""
    if examples < 2 * tasks:
        return share(task, tasks, examples)
    start, stop = (
        examples - n * n * examples // tasks**2 for n in (tasks - task, tasks - 1 - task)
    )
    return start, stop


def _undo_softmax(parents: Parents, iteration: int) -> Value:
    """Turns the next iteration's d r into this E step's d_scores, and returns their sum."""
    refs = parents.refs
    d_scores = parents.slot(refs.d_scores, iteration)
    (total,) = parents.sums(1)
    for n, child in parents.children():
        r = parents.assignment(iteration + 1, n) * refs.activation[parents.example, child]
        d_scores[n, :] = d_score = r * (d_scores[n, :] - refs.d_child[child])
        total += d_score
    return total


def _undo_iteration(parents: Parents, task: Value, iteration: int) -> None:
    refs, block, iterations = parents.refs, parents.block, parents.refs.gain.shape[0]
    last = iteration == iterations - 1
    total, gain = parents.at(refs.total, iteration)[:], refs.gain[iteration]
    if last:
        d_logit = refs.d_logit[parents.example, parents.position, block, :]
        d_log_spread = -d_logit * gain * total
    else:
        d_prior = _undo_softmax(parents, iteration)
        d_logit = d_prior * fn.exp(fn.log_sigmoid(-parents.at(refs.logit, iteration)[:]))
        d_log_spread = -d_logit * gain * total - d_prior

    d_r = parents.slot(refs.d_scores, iteration - 1) if iteration else refs.d_r
    d_r.fill(0.0)
    scale = 1.0 / (total + EPSILON)
    unit_cost = refs.unit_cost[block, :] + parents.at(refs.log_spread, iteration)[:]
    (constant,) = parents.sums(1)
    constant += -d_logit * gain * unit_cost
    for entries in passes():
        first, second = ({}, {}) if last else _score_moments(parents, iteration, entries)
        linear, quadratic = {}, {}
        for entry in entries:
            minus_mean = parents.at(refs.minus_mean, iteration)[*entry, :]
            for statistic in refs.minus_mean, refs.spread:  # The next block's.
                parents.at(statistic, iteration).at(entry[0] + COLUMNS, entry[1]).prefetch()
            slopes = parents.slot(refs.slopes).at(*entry)
            spread = parents.at(refs.spread, iteration)[*entry, :]
            precision = 1.0 / (spread + refs.min_variance[block, :])
            if last:
                d_mean = refs.d_mean[parents.example, parents.position, block, *entry, :]
                d_variance = d_log_spread * precision * 0.5
            else:
                d_mean = first[entry] * precision
                d_variance = (d_log_spread + second[entry] * precision) * precision * 0.5
                slopes[iterations + iteration, INTERCEPT, :] = -precision * minus_mean
                slopes[iterations + iteration, SLOPE, :] = -precision
            # EPSILON keeps the weighted deviations from summing to exactly 0.
            d_mean = d_mean + d_variance * minus_mean * (scale * (2 * EPSILON))
            linear[entry], quadratic[entry] = d_mean * scale, d_variance * scale
            slopes[iteration, INTERCEPT, :] = linear[entry] + quadratic[entry] * 2.0 * minus_mean
            slopes[iteration, SLOPE, :] = quadratic[entry] * 2.0
            refs.d_min_variance[task, block, :] += d_variance
            constant += -quadratic[entry] * spread
        start = parents.less_means(iteration)
        for n, deviations in (
            parents.votes(entries, start, keep=False)
            if last
            else parents.again(entries, start, kept_with_start=True)
        ):
            parents.prefetch(iteration, n)
            change = d_r[n, :]
            for entry, deviation in deviations:
                change = change + deviation * (quadratic[entry] * deviation + linear[entry])
            d_r[n, :] = change

    for n, child in parents.children():
        d_r[n, :] = whole = d_r[n, :] + constant
        refs.per_child[child, :] += whole * parents.assignment(iteration, n)
    refs.d_bias[task, iteration, block, :] += d_logit
    refs.d_unit_cost[task, block, :] -= d_logit * gain * total
    refs.d_gain[task, iteration] -= fn.sum_lanes(d_logit * total * unit_cost)


def _score_moments(
    parents: Parents, iteration: int, entries: list[Entry]
) -> tuple[Mapping[Entry, Value], Mapping[Entry, Value]]:
    """The sums of deviations and of their squares, weighted by d_scores."""
    d_scores = parents.slot(parents.refs.d_scores, iteration)
    first, second = (dict(zip(entries, parents.sums(len(entries)), strict=True)) for _ in range(2))
    for n, deviations in parents.votes(entries, parents.less_means(iteration), keep=True):
        for entry, deviation in deviations:
            weighted = deviation * d_scores[n, :]
            first[entry] += weighted
            second[entry] += weighted * deviation
    return first, second
