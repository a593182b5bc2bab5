"""Fused kernels for the template mixture. A vector holds one tile of pixels.

A pixel's log-probability is, per channel, a difference of two log-sums over components: of
weight x density, and of weight alone. Each part visits only the tiles that it touches.
Everywhere else it is black with weight `presence`, and all such parts count as one component.
"""

import dataclasses

from scae_jax.kernels.cpu.mixture.parts import VALUE, Part
from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs, share
from scae_jax.kernels.cpu.native.language import (
    Array,
    Operand,
    Value,
    accumulators,
    constant,
    loop,
    where,
)
from scae_jax.kernels.numerics import LOG_OF_ZERO

# Bounds exp(-log_sum) on tiles that every part covers, where it multiplies a weight of 0.
_LARGEST_EXPONENT = 60.0


def _terms(
    refs: Refs, example: Value, tile: Value, means: list[Operand], logits: list[Value]
) -> tuple[list[Value], list[Value]]:
    """A component's errors, and its term in each log-sum: the channels', then the weights'."""
    errors = [refs.image[example, c, tile, :] - mean for c, mean in enumerate(means)]
    gain = refs.precision[0] * -0.5
    joint = [error * error * gain + logits[c % len(logits)] for c, error in enumerate(errors)]
    return errors, joint + logits


def _background(refs: Refs) -> tuple[list[Operand], list[Value]]:
    return (
        [refs.background[c] for c in range(refs.background.shape[0])],
        [refs.background_logit[g] for g in range(refs.background_logit.shape[0])],
    )


def _black(refs: Refs, logit: Value) -> tuple[list[Operand], list[Value]]:
    return [0.0] * refs.background.shape[0], [logit] * refs.background_logit.shape[0]


def _add_terms(running: Array, terms: list[Value]) -> None:
    """Adds exp(term) to sums kept as (largest term, sum relative to it), with one exp each."""
    for i, term in enumerate(terms):
        largest, relative = running[i, 0, :], running[i, 1, :]
        ratio = fn.exp(-abs(term - largest))
        grew = term > largest
        running[i, 0, :] = where(grew, term, largest)
        running[i, 1, :] = where(grew, relative * ratio + 1.0, relative + ratio)


def mixture_forward(example: Value, refs: Refs) -> None:
    _, channels, tiles, _ = refs.image.shape
    _, sums, _, _ = refs.running.shape

    refs.black_weight.fill(0.0)
    for tile in loop(tiles):
        for i, term in enumerate(_terms(refs, example, tile, *_background(refs))[1]):
            refs.running[tile, i, 0, :] = term
            refs.running[tile, i, 1, :] = 1.0

    for index in loop(refs.cells.shape[0]):
        part = Part(refs, example, index)
        for run in part.runs():
            for slot, tile in part.tiles(run):
                means, logits = part.component(part.values(slot))
                _add_terms(refs.running.at(tile), _terms(refs, example, tile, [*means], logits)[1])

    (log_prob,) = accumulators(1)
    for tile in loop(tiles):
        weight = refs.black_weight[tile]
        black = _black(refs, where(weight < 1e-30, LOG_OF_ZERO, fn.log(weight)))
        running = refs.running.at(tile)
        _add_terms(running, _terms(refs, example, tile, *black)[1])
        log_sums = [running[i, 0, :] + fn.log(running[i, 1, :]) for i in range(sums)]
        for i, log_sum in enumerate(log_sums):
            refs.log_sums[example, tile, i, :] = log_sum
        for c in range(channels):
            normaliser = log_sums[channels + c % (sums - channels)]
            log_prob += (log_sums[c] - normaliser) * refs.is_pixel[tile, :]
    refs.log_prob[example] = fn.sum_lanes(log_prob)


@dataclasses.dataclass
class _Gradients:
    """The result's gradient, per pixel, with respect to one component."""

    means: list[Value]
    logits: list[Value]
    precision: Value


def _differentiate(
    refs: Refs, example: Value, tile: Value, means: list[Operand], logits: list[Value]
) -> _Gradients:
    channels, groups = len(means), len(logits)
    errors, terms = _terms(refs, example, tile, means, logits)
    cotangent = refs.is_pixel[tile, :] * refs.d_log_prob[example]
    shares = [
        cotangent * fn.exp(fn.minimum(term - refs.log_sums[example, tile, i, :], _LARGEST_EXPONENT))
        for i, term in enumerate(terms)
    ]
    posterior, prior = shares[:channels], shares[channels:]
    pulls = [p * error for p, error in zip(posterior, errors, strict=True)]
    return _Gradients(
        means=[pull * refs.precision[0] for pull in pulls],
        logits=[
            fn.total(posterior[g::groups]) - prior[g] * (channels // groups) for g in range(groups)
        ],
        precision=fn.total(pull * error for pull, error in zip(pulls, errors, strict=True)) * -0.5,
    )


def mixture_backward(task: Value, refs: Refs) -> None:
    batch, channels, tiles, _ = refs.image.shape
    for name in ("cells", "background", "background_logit", "precision", "logit_gain"):
        getattr(refs, f"d_{name}").at(task).fill(0.0)
    refs.d_black_weight.fill(0.0)  # For its padding.

    for example in loop(*share(task, refs.d_cells.shape[0], batch)):
        refs.black_weight.fill(0.0)
        _backward_background(refs, task, example)
        for index in loop(refs.cells.shape[0]):
            _backward_part(refs, task, example, index)
        # Only now is the black component's weight known.
        (d_precision,) = accumulators(1)
        for tile in loop(tiles):
            for c in range(channels):
                d_mean = refs.black_shares[tile, c, :] * refs.black_weight[tile]
                refs.d_image[example, c, tile, :] -= d_mean
                d_precision += d_mean * refs.image[example, c, tile, :]
        refs.d_precision[task, 0] += fn.sum_lanes(d_precision) * -0.5 / refs.precision[0]


def _backward_background(refs: Refs, task: Value, example: Value) -> None:
    """The background's gradients, and the black component's per unit of its weight."""
    means, logits = _background(refs)
    d_means, d_logits = accumulators(len(means)), accumulators(len(logits))
    (d_precision,) = accumulators(1)
    for tile in loop(refs.x.shape[0]):
        gradients = _differentiate(refs, example, tile, means, logits)
        black = _differentiate(refs, example, tile, *_black(refs, constant(0.0)))
        for c, d_mean in enumerate(gradients.means):
            d_means[c] += d_mean
            refs.d_image[example, c, tile, :] = -d_mean
            refs.black_shares[tile, c, :] = black.means[c]
        for g, d_logit in enumerate(gradients.logits):
            d_logits[g] += d_logit
        d_precision += gradients.precision
        refs.d_black_weight[tile] = fn.sum_lanes(fn.total(black.logits))
    for c, d_mean in enumerate(d_means):
        refs.d_background[task, c] += fn.sum_lanes(d_mean)
    for g, d_logit in enumerate(d_logits):
        refs.d_background_logit[task, g] += fn.sum_lanes(d_logit)
    refs.d_precision[task, 0] += fn.sum_lanes(d_precision)


def _backward_part(refs: Refs, task: Value, example: Value, index: Value) -> None:
    part = Part(refs, example, index)
    d_map, d_color = [accumulators(3), accumulators(3)], accumulators(len(part.color))
    d_log_presence, d_presence, d_precision, d_logit_gain = accumulators(4)

    for run in part.runs(d_presence):
        for slot, tile in part.tiles(run):
            values = part.values(slot)
            means, logits = part.component(values)
            gradients = _differentiate(refs, example, tile, [*means], logits)
            d_log_presence += fn.total(gradients.logits)
            d_precision += gradients.precision
            for c, d_mean in enumerate(gradients.means):
                refs.d_image[example, c, tile, :] -= d_mean
                if part.tied:
                    d_logit_gain += gradients.logits[c] * means[c]
                    d_mean = d_mean + gradients.logits[c] * refs.logit_gain[0]
                d_color[c] += d_mean * values[c]
                refs.samples[slot, c, VALUE, :] = d_mean * part.color[c]
            if not part.tied:
                refs.samples[slot, len(means), VALUE, :] = gradients.logits[0]
        part.undo_sampling(run, refs.d_cells.at(task, index), d_map)

    for i, d_row in enumerate(d_map):
        for j, d_entry in enumerate(d_row):
            refs.d_to_template[example, index, i, j] = fn.sum_lanes(d_entry)
    for c, d_channel in enumerate(d_color):
        refs.d_color[example, index, c] = fn.sum_lanes(d_channel)
    refs.d_log_presence[example, index] = fn.sum_lanes(d_log_presence + d_presence * part.presence)
    refs.d_precision[task, 0] += fn.sum_lanes(d_precision)
    refs.d_logit_gain[task, 0] += fn.sum_lanes(d_logit_gain)
