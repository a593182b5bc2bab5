"""The fused backward kernel of EM routing. A task takes a share of the examples.

First the iterations are undone, last to first, keeping one number per vote and a few *slopes*
per parent. Then one more pass adds up each vote's gradient from all the iterations, and turns
it into the gradients of its pose and weights. With d = vote - mean, an iteration gives

    d r = sum over dimensions of d (linear + quadratic d), plus a constant per parent
    d vote = r (linear + 2 quadratic d) - d_logits precision d
"""

from scae_jax.ops._em_routing.cpu_votes import COLUMNS, ROWS, Parents, all_parents, terms
from scae_jax.ops._em_routing.problem import EPSILON
from scae_jax.ops._native import functions as fn
from scae_jax.ops._native.call import Refs, share
from scae_jax.ops._native.language import LANES, Array, Span, Value, accumulators, loop

_LINEAR, _TWICE_QUADRATIC, _PRECISION = range(3)


def routing_backward(task: Value, refs: Refs) -> None:
    for name in ("weights", "bias", "gain", "unit_cost", "min_variance"):
        getattr(refs, f"d_{name}").at(task).fill(0.0)
    batch, children = refs.activation.shape
    for example in loop(*share(task, refs.d_weights.shape[0], batch)):
        refs.d_pose.at(example).fill(0.0)
        refs.d_activation.at(example).fill(0.0)
        for iteration in reversed(range(refs.gain.shape[0])):
            refs.per_child.fill(0.0)
            for parents in all_parents(refs, example):
                _undo_iteration(parents, task, iteration)
            for child in loop(children):
                refs.d_child[child] = d_child = fn.sum_lanes(refs.per_child[child, :])
                refs.d_activation[example, child] += d_child

        for position in loop(refs.children.shape[0]):
            for block in loop(refs.is_parent.shape[0]):
                _vote_gradients(Parents(refs, example, position, block), task)
            _pose_gradients(refs, example, position)


def _slopes(parents: Parents, iteration: int, column: Value) -> Array:
    slopes: Array = parents.refs.slopes.at(iteration, parents.position, parents.block, column)
    return slopes


def _undo_softmax(parents: Parents, iteration: int) -> Value:
    """Turns the next iteration's d r into this E step's d_logits, and returns their sum."""
    refs = parents.refs
    d_logits = parents.slot(refs.d_logits, iteration)
    (total,) = accumulators(1)
    for n in parents.window():
        r = parents.assignment(iteration + 1, n) * parents.child_activation(n)
        d_logits[n, :] = d_score = r * (d_logits[n, :] - refs.d_child[parents.child(n)])
        total += d_score
    return total


def _undo_iteration(parents: Parents, task: Value, iteration: int) -> None:
    refs, block = parents.refs, parents.block
    last = iteration == refs.gain.shape[0] - 1
    total, gain = parents.at(refs.total, iteration)[:], refs.gain[iteration]
    if last:
        d_logit = refs.d_logit[parents.example, parents.position, block, :]
        d_log_spread = -d_logit * gain * total
    else:
        d_prior = _undo_softmax(parents, iteration)
        d_logit = d_prior * fn.exp(fn.log_sigmoid(-parents.at(refs.logit, iteration)[:]))
        d_log_spread = -d_logit * gain * total - d_prior

    d_r = parents.slot(refs.d_logits, iteration - 1) if iteration else refs.d_r
    d_r.fill(0.0)
    scale = 1.0 / (total + EPSILON)
    unit_cost, constant = accumulators(2)
    unit_cost += refs.unit_cost[block, :]
    for column in loop(COLUMNS):
        means = [parents.at(refs.mean, iteration)[column, row, :] for row in range(ROWS)]
        first, second = _deviations(parents, iteration, column, means)
        slopes = _slopes(parents, iteration, column)
        linear, quadratic = [], []
        for row in range(ROWS):
            spread = parents.at(refs.spread, iteration)[column, row, :]
            variance = spread + refs.min_variance[block, :]
            precision = 1.0 / variance
            if last:
                d_mean = refs.d_mean[parents.example, parents.position, block, column, row, :]
                d_variance = d_log_spread * precision * 0.5
            else:
                d_mean = first[row] * precision
                d_variance = (d_log_spread + second[row] * precision) * precision * 0.5
            # EPSILON keeps the weighted deviations from summing to exactly 0.
            d_mean = d_mean - d_variance * means[row] * (scale * (2 * EPSILON))
            linear.append(d_mean * scale)
            quadratic.append(d_variance * scale)
            slopes[_LINEAR, row, :] = linear[row]
            slopes[_TWICE_QUADRATIC, row, :] = quadratic[row] * 2.0
            slopes[_PRECISION, row, :] = precision
            refs.d_min_variance[task, block, :] += d_variance
            unit_cost += fn.log(variance) * 0.5
            constant += -quadratic[row] * spread
        for n in parents.window():
            deviations = [refs.deviations[n, row, :] for row in range(ROWS)]
            changes = [
                d * (a + b * d) for d, a, b in zip(deviations, linear, quadratic, strict=True)
            ]
            d_r[n, :] = fn.total([d_r[n, :], *changes])

    constant += -d_logit * gain * unit_cost
    for n in parents.window():
        d_r[n, :] = whole = d_r[n, :] + constant
        refs.per_child[parents.child(n), :] += whole * parents.assignment(iteration, n)
    refs.d_bias[task, iteration, block, :] += d_logit
    refs.d_unit_cost[task, block, :] -= d_logit * gain * total
    refs.d_gain[task, iteration] -= fn.sum_lanes(d_logit * total * unit_cost)


def _deviations(
    parents: Parents, iteration: int, column: Value, means: list[Value]
) -> tuple[list[Value], list[Value]]:
    """Fills `refs.deviations`; returns their sums and sums of squares, weighted by d_logits."""
    refs = parents.refs
    first, second = accumulators(ROWS), accumulators(ROWS)
    for n in parents.window():
        for row, vote in enumerate(parents.votes(column, n)):
            refs.deviations[n, row, :] = deviation = vote - means[row]
            if iteration < refs.gain.shape[0] - 1:
                weighted = deviation * parents.slot(refs.d_logits, iteration)[n, :]
                first[row] += weighted
                second[row] += weighted * deviation
    return [*first], [*second]


def _vote_gradients(parents: Parents, task: Value) -> None:
    """Fills this block of `refs.d_votes`, and adds to the weights' gradient."""
    refs, iterations = parents.refs, range(parents.refs.gain.shape[0])
    for n in parents.window():
        for iteration in iterations:
            refs.r[n, iteration, :] = parents.assignment(iteration, n) * parents.child_activation(n)

    for column in loop(COLUMNS):
        for n in parents.window():
            d_votes = []
            for row, vote in enumerate(parents.votes(column, n)):
                changes = []
                for iteration in iterations:
                    slopes, r = _slopes(parents, iteration, column), refs.r[n, iteration, :]
                    pull = r * slopes[_TWICE_QUADRATIC, row, :]
                    if iteration != iterations[-1]:
                        d_score = parents.slot(refs.d_logits, iteration)[n, :]
                        pull = pull - d_score * slopes[_PRECISION, row, :]
                    deviation = vote - parents.at(refs.mean, iteration)[column, row, :]
                    changes += [r * slopes[_LINEAR, row, :], pull * deviation]
                refs.d_votes[n, parents.block, column, row, :] = d_vote = fn.total(changes)
                d_votes.append(d_vote)

            pose = refs.pose.at(parents.example, parents.child(n))
            d_weights = refs.d_weights.at(task, parents.block, column, n)
            for row, d_vote in enumerate(d_votes):
                for entry, slot in terms(refs, row):
                    d_weights[slot, :] += d_vote * pose[entry]


def _pose_gradients(refs: Refs, example: Value, position: Value) -> None:
    for n in loop(refs.children.shape[1]):
        d_pose = refs.d_pose.at(example, refs.children[position, n])
        for first in range(0, 16, LANES):  # Half a pose at a time fits the registers.
            sums = accumulators(LANES)
            for block in loop(refs.is_parent.shape[0]):
                for column in range(COLUMNS):
                    for row in range(ROWS):
                        d_vote = refs.d_votes[n, block, column, row, :]
                        for entry, slot in terms(refs, row):
                            if first <= entry < first + LANES:
                                sums[entry - first] += (
                                    d_vote * refs.weights[block, column, n, slot, :]
                                )
            d_pose[Span(first)] += fn.sum_each(sums)
