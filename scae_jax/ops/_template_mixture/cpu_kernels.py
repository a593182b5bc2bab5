"""Fused kernels for the template mixture. A vector holds one tile of pixels.

A pixel's log-probability is, per channel, a difference of two log-sums over components: of
weight x density, and of weight alone. Each part visits only the tiles that it touches.
Everywhere else it is black with weight `presence`, and all such parts count as one component.
"""

import dataclasses
from collections.abc import Callable, Iterator

from scae_jax.ops._native import functions as fn
from scae_jax.ops._native.call import Refs, share
from scae_jax.ops._native.language import (
    LANES,
    Array,
    Operand,
    Value,
    Variable,
    accumulators,
    constant,
    convert,
    lane,
    loop,
    where,
)
from scae_jax.ops._numerics import LOG_OF_ZERO

# Bounds exp(-log_sum) on tiles that every part covers, where it multiplies a weight of 0.
_LARGEST_EXPONENT = 60.0


@dataclasses.dataclass
class _Samples:
    """One part's bilinear samples on one tile, for each plane."""

    cells: list[Value]
    inside: Value
    x: Value
    y: Value
    values: list[Value]
    slopes_x: list[Value]
    slopes_y: list[Value]


class _Part:
    """One part of one image."""

    def __init__(self, refs: Refs, example: Value, index: Value, tied: bool) -> None:
        self._refs, self._tied = refs, tied
        _, self._rows, self._columns, self.planes, _ = refs.cells.shape
        self._cells = refs.cells.at(index).reshape(-1, self.planes, 4)
        self._map = [[refs.to_template[example, index, i, j] for j in range(3)] for i in range(2)]
        self.color = [refs.color[example, index, c] for c in range(refs.color.shape[-1])]
        self.log_presence = refs.log_presence[example, index]
        # A NaN pose covers no tile, and must still show in the result.
        poison = fn.total(entry * 0.0 for row in self._map for entry in row)
        self.presence = fn.exp(self.log_presence) + poison

    def _locate(self, tile: Value) -> tuple[Value, Value, Value]:
        x, y = self._refs.x[tile, :], self._refs.y[tile, :]
        # Cell 0 lies before the template's first pixel.
        column, row = (a * x + (b * y + (offset + 1.0)) for a, b, offset in self._map)
        inside = (column > 0.0) & (column < self._columns) & (row > 0.0) & (row < self._rows)
        return column, row, inside

    def covered_tiles(self, on_every_tile: Callable[[Value, Value], None]) -> Iterator[Value]:
        """Loops over the tiles that the part touches, after calling back with (tile, touched)."""
        count = Variable(constant(0, "i64"))
        for tile in loop(self._refs.x.shape[0]):
            touched = fn.any_lane(self._locate(tile)[2])
            self._refs.covered[count] = tile  # A list, because this branch is unpredictable.
            count += convert("zext", touched, "i64")
            on_every_tile(tile, touched)
        for position in loop(count):
            yield self._refs.covered[position]

    def sample(self, tile: Value) -> _Samples:
        column, row, inside = self._locate(tile)
        # Pixels outside read the corner of cell 0, which is zero.
        left, x = fn.split_cell(where(inside, column, 0.0))
        top, y = fn.split_cell(where(inside, row, 0.0))
        index = convert("fptosi", top * self._columns + left, "i32")
        cells = [convert("zext", lane(index, i), "i64") for i in range(LANES)]
        samples = _Samples(cells, inside, x, y, [], [], [])
        for plane in range(self.planes):
            corner, across, down, twist = fn.gather_quads([self._cells.at(i, plane) for i in cells])
            slope_y = down + twist * x
            samples.values.append(corner + across * x + slope_y * y)
            samples.slopes_x.append(across + twist * y)
            samples.slopes_y.append(slope_y)
        return samples

    def component(self, samples: _Samples) -> tuple[list[Value], list[Value]]:
        """The mean of each channel, and the logit of each set of mixing weights."""
        means = [color * value for color, value in zip(self.color, samples.values, strict=False)]
        if self._tied:
            return means, [mean * self._refs.logit_gain[0] + self.log_presence for mean in means]
        return means, [samples.values[-1] + self.log_presence]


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


def mixture_forward(example: Value, refs: Refs, *, tied: bool) -> None:
    _, channels, tiles, _ = refs.image.shape
    _, sums, _, _ = refs.running.shape

    refs.black_weight.fill(0.0)
    for tile in loop(tiles):
        for i, term in enumerate(_terms(refs, example, tile, *_background(refs))[1]):
            refs.running[tile, i, 0, :] = term
            refs.running[tile, i, 1, :] = 1.0

    for index in loop(refs.cells.shape[0]):
        _add_part(refs, example, _Part(refs, example, index, tied))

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


def _add_part(refs: Refs, example: Value, part: _Part) -> None:
    def add_black(tile: Value, touched: Value) -> None:
        refs.black_weight[tile] += where(touched, 0.0, part.presence)

    for tile in part.covered_tiles(add_black):
        means, logits = part.component(part.sample(tile))
        _add_terms(refs.running.at(tile), _terms(refs, example, tile, [*means], logits)[1])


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
    cotangent = refs.is_pixel[tile, :] * refs.cotangent[example]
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


def mixture_backward(task: Value, refs: Refs, *, tied: bool) -> None:
    batch, channels, tiles, _ = refs.image.shape
    for name in ("cells", "background", "background_logit", "precision", "logit_gain"):
        getattr(refs, f"d_{name}").at(task).fill(0.0)

    for example in loop(*share(task, refs.d_cells.shape[0], batch)):
        refs.black_weight.fill(0.0)
        _backward_background(refs, task, example)
        for index in loop(refs.cells.shape[0]):
            _backward_part(refs, task, example, index, tied)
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


def _backward_part(refs: Refs, task: Value, example: Value, index: Value, tied: bool) -> None:
    part = _Part(refs, example, index, tied)
    d_cells = refs.d_cells.at(task, index).reshape(-1, part.planes, 4)
    d_map, d_color = [accumulators(3), accumulators(3)], accumulators(len(part.color))
    d_log_presence, d_precision, d_logit_gain = accumulators(3)
    (d_presence,) = accumulators(1, lanes=1)

    def add_black(tile: Value, touched: Value) -> None:
        refs.black_weight[tile] += where(touched, 0.0, part.presence)
        d_presence.set(d_presence + where(touched, 0.0, refs.d_black_weight[tile]))

    for tile in part.covered_tiles(add_black):
        samples = part.sample(tile)
        means, logits = part.component(samples)
        gradients = _differentiate(refs, example, tile, [*means], logits)
        d_log_presence += fn.total(gradients.logits)
        d_precision += gradients.precision

        d_values = []
        for c, d_mean in enumerate(gradients.means):
            refs.d_image[example, c, tile, :] -= d_mean
            if tied:
                d_logit_gain += gradients.logits[c] * means[c]
                d_mean = d_mean + gradients.logits[c] * refs.logit_gain[0]
            d_color[c] += d_mean * samples.values[c]
            d_values.append(d_mean * part.color[c])
        if not tied:
            d_values.append(gradients.logits[0])
        d_values = [where(samples.inside, d_value, 0.0) for d_value in d_values]

        for plane, d_value in enumerate(d_values):
            d_across = d_value * samples.x
            fn.scatter_add_quads(
                [d_cells.at(cell, plane) for cell in samples.cells],
                [d_value, d_across, d_value * samples.y, d_across * samples.y],
            )
        for d_row, slopes in zip(d_map, (samples.slopes_x, samples.slopes_y), strict=True):
            d_position = fn.total(d * slope for d, slope in zip(d_values, slopes, strict=True))
            d_row[0] += d_position * refs.x[tile, :]
            d_row[1] += d_position * refs.y[tile, :]
            d_row[2] += d_position

    for i, d_row in enumerate(d_map):
        for j, d_entry in enumerate(d_row):
            refs.d_to_template[example, index, i, j] = fn.sum_lanes(d_entry)
    for c, d_channel in enumerate(d_color):
        refs.d_color[example, index, c] = fn.sum_lanes(d_channel)
    refs.d_log_presence[example, index] = fn.sum_lanes(d_log_presence) + d_presence * part.presence
    refs.d_precision[task, 0] += fn.sum_lanes(d_precision)
    refs.d_logit_gain[task, 0] += fn.sum_lanes(d_logit_gain)
