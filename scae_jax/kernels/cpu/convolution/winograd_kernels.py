"""Kernels for the convolution in Winograd's form. A task takes a share of the images.

It transforms a *chunk* of tiles, multiplies them by one matrix of weights for each product of the
scheme, and transforms the sums back. The backward kernel is the transpose of each step.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from scae_jax.kernels.cpu.convolution.winograd_scheme import Scheme
from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs, share
from scae_jax.kernels.cpu.native.language import (
    LANES,
    Array,
    Operand,
    Span,
    Value,
    Variable,
    accumulators,
    constant,
    loop,
    when,
    where,
)
from scae_jax.kernels.cpu.native.tiles import (
    PANEL,
    TILE,
    multiply,
    panel_width,
    prefetch_row,
    register_lanes,
    strips,
)

STRETCH = 128  # Channels that are transformed together, within the first-level cache.

Schemes = tuple[Scheme, Scheme]  # Down and across.
Read = Callable[[Operand, Operand, Span], Value]  # Of (row, column, channels).
Write = Callable[[Operand, Operand, Span, Value], None]


def _combine(coefficients: np.ndarray, values: Sequence[Value]) -> Value:
    # A term that needs no multiplication goes first, so that the others fuse with additions.
    terms = sorted(zip(coefficients.tolist(), values, strict=True), key=lambda term: term[0] != 1)
    return fn.total(x if c == 1 else -x if c == -1 else x * c for c, x in terms if c)


def _transform(
    refs: Refs, matrices: Sequence[np.ndarray], channels: int, read: Read, write: Write
) -> None:
    """Writes left @ what is read @ right.T, for each channel."""
    left, right = matrices
    stretch, lanes = math.gcd(channels, STRETCH), register_lanes()
    for first in loop(0, channels, stretch):
        for column in loop(right.shape[1]):
            for c in loop(0, stretch, lanes):
                values = [read(row, column, Span(first + c, lanes)) for row in range(left.shape[1])]
                for i, coefficients in enumerate(left):
                    refs.halfway[i, column, Span(c, lanes)] = _combine(coefficients, values)
        for row in loop(len(left)):
            for c in loop(0, stretch, lanes):
                values = [refs.halfway[row, j, Span(c, lanes)] for j in range(right.shape[1])]
                for j, coefficients in enumerate(right):
                    write(row, j, Span(first + c, lanes), _combine(coefficients, values))


def _reader(grid: Array, *inner: Operand) -> Read:
    return lambda row, column, channels: grid[row, column, *inner, channels]


def _writer(grid: Array, *inner: Operand) -> Write:
    return lambda row, column, c, value: grid.__setitem__((row, column, *inner, c), value)


def _as_grid(array: Array, matrices: Sequence[np.ndarray]) -> Array:
    """Splits the first axis into the rows and columns that these matrices give."""
    return array.reshape(*map(len, matrices), *array.shape[1:])


class _Tile:
    """Views of the arrays that start at one tile's corner."""

    def __init__(self, refs: Refs, schemes: Schemes, index: Value) -> None:
        self._stride = schemes[0].stride
        self._image, place = index // refs.tiles.shape[0], index % refs.tiles.shape[0]
        self._corner = [refs.tiles[place, axis, 0] for axis in range(2)]
        self.shared = [refs.tiles[place, axis, 1] for axis in range(2)]

    def outputs(self, images: Array) -> Array:
        return images.at(self._image, *self._corner).reshape(*images.shape[1:])

    def inputs(self, images: Array) -> Array:
        corner = [start * self._stride for start in self._corner]
        return images.at(self._image, *corner).reshape(*images.shape[1:])


def _chunks(refs: Refs, start: Value, stop: Value) -> Iterator[tuple[Value, Value]]:
    """The first tile and the length of each chunk of these images."""
    tiles, chunk = refs.tiles.shape[0], refs.inputs.shape[1]
    for first in loop(start * tiles, stop * tiles, chunk):
        yield first, fn.minimum(stop * tiles - first, chunk)


def _transform_inputs(refs: Refs, schemes: Schemes, tile: _Tile, slot: Value) -> None:
    matrices = [scheme.from_inputs for scheme in schemes]
    write = _writer(_as_grid(refs.inputs, matrices), slot)
    _transform(refs, matrices, refs.x.shape[-1], _reader(tile.inputs(refs.x)), write)


def _multiply_rows(
    rows: Array, count: Value, panels: Array, result: Array, add: Value | None = None
) -> None:
    """result = rows @ panels, plus what it held if `add`. It runs on to the end of a TILE."""
    width = panels.shape[-1]
    for panel in loop(panels.shape[0]):
        for first in loop(0, count, TILE):
            sums = accumulators(TILE, width)
            next_panel = panels.at(panel + 1, first // TILE % 4 * (panels.shape[1] // 4))
            lines = [rows.at(first + i) for i in range(TILE)]
            multiply(sums, lines, panels.at(panel), upcoming=[next_panel])
            _store(sums, [result.at(first + i, panel * width) for i in range(TILE)], add)


def _store(sums: list[Variable], targets: Sequence[Array], add: Value | None) -> None:
    if add is not None:
        with when(add):
            for total, target in zip(sums, targets, strict=True):
                total += target.reshape(total.lanes)[:]
    for total, target in zip(sums, targets, strict=True):
        target.reshape(total.lanes)[:] = total


def winograd_weights(panel: Value, refs: Refs, *, schemes: Schemes) -> None:
    matrices = [scheme.from_taps for scheme in schemes]
    taps, weights = (
        array.reshape(*array.shape[:3], -1)
        for array in (refs.taps, _as_grid(refs.weights, matrices))
    )
    _transform(refs, matrices, taps.shape[-1], _reader(taps, panel), _writer(weights, panel))


def winograd_forward(task: Value, refs: Refs, *, schemes: Schemes, shares: int) -> None:
    start, stop = share(task, shares, refs.x.shape[0])
    for first, count in _chunks(refs, start, stop):
        for slot in loop(count):
            _transform_inputs(refs, schemes, _Tile(refs, schemes, first + slot), slot)
        for product in loop(refs.weights.shape[0]):
            sums, add = refs.sums.at(refs.sum_of[product]), refs.earlier_terms[product] > 0
            _multiply_rows(refs.inputs.at(product), count, refs.weights.at(product), sums, add)
        for slot in loop(count):
            _write_outputs(refs, schemes, _Tile(refs, schemes, first + slot), slot)


def _write_outputs(refs: Refs, schemes: Schemes, tile: _Tile, slot: Value) -> None:
    x, y = tile.inputs(refs.x), tile.outputs(refs.y)
    down, across = schemes

    def write(row: Operand, column: Operand, features: Span, total: Value) -> None:
        y[row, column, features] = fn.maximum(total + refs.bias[features], 0.0)

    matrices = [scheme.to_outputs for scheme in schemes]
    sums = _as_grid(refs.sums, [matrix.T for matrix in matrices])
    _transform(refs, matrices, y.shape[-1], _reader(sums, slot), write)

    # A blank window must give exactly the bias. That starts at 0, where the rounding error of
    # the tile's other windows would decide whether the ReLU passes a gradient.
    for row in loop(down.tile):
        for column in loop(across.tile):
            window = x.at(row * down.stride, column * down.stride).reshape(*x.shape)
            with (
                when(_is_blank(window, 1, PANEL)),  # A glance rules out most windows.
                when(_is_blank(window, down.size, down.size * x.shape[-1])),
            ):
                for c in loop(0, y.shape[-1], LANES):
                    y[row, column, Span(c)] = fn.maximum(refs.bias[Span(c)], 0.0)


def _is_blank(window: Array, lines: int, length: int) -> Value:
    (magnitude,) = accumulators(1, PANEL)
    for line in loop(lines):
        for start in loop(0, length, PANEL):
            magnitude += abs(window[line, 0, Span(start, PANEL)])
    return fn.sum_lanes(magnitude) < 1e-37


def winograd_backward(task: Value, refs: Refs, *, schemes: Schemes) -> None:
    """Here `sums` holds gradients, and so does `inputs` once the weights have had theirs."""
    start, stop = share(task, refs.d_bias.shape[0], refs.x.shape[0])
    refs.d_bias.at(task).fill(0.0)
    for first, count in _chunks(refs, start, stop):
        for slot in loop(count):
            tile = _Tile(refs, schemes, first + slot)
            _transform_inputs(refs, schemes, tile, slot)
            _transform_output_gradients(refs, schemes, tile, slot, refs.d_bias.at(task))
        for product in loop(refs.weights.shape[0]):
            inputs, d_sums = refs.inputs.at(product), refs.sums.at(refs.sum_of[product])
            add = first > start * refs.tiles.shape[0]
            _multiply_columns(inputs, d_sums, count, refs.d_weights.at(product), add)
            _multiply_rows(d_sums, count, refs.weights.at(product), inputs)
        for slot in loop(count):
            with when((first + slot) % refs.tiles.shape[0] < 1):
                refs.d_x.at((first + slot) // refs.tiles.shape[0]).fill(0.0)
            _add_input_gradients(refs, schemes, _Tile(refs, schemes, first + slot), slot)

    matrices = [scheme.from_taps for scheme in schemes]
    d_weights = refs.d_weights.reshape(*map(len, matrices), -1)
    d_taps = refs.d_taps.at(task).reshape(schemes[0].size, schemes[0].size, -1)
    transposed = [matrix.T for matrix in matrices]
    _transform(refs, transposed, d_taps.shape[-1], _reader(d_weights), _writer(d_taps))


def _transform_output_gradients(
    refs: Refs, schemes: Schemes, tile: _Tile, slot: Value, d_bias: Array
) -> None:
    y, d_y = tile.outputs(refs.y), tile.outputs(refs.d_y)

    def read(row: Operand, column: Operand, features: Span) -> Value:
        is_new = (tile.shared[0] < row + 1) & (tile.shared[1] < column + 1)
        passes = y[row, column, features] > where(is_new, constant(0.0), math.inf)
        d_total = where(passes, d_y[row, column, features], 0.0)
        d_bias[features] += d_total
        return d_total

    matrices = [scheme.to_outputs.T for scheme in schemes]
    _transform(refs, matrices, y.shape[-1], read, _writer(_as_grid(refs.sums, matrices), slot))


def _add_input_gradients(refs: Refs, schemes: Schemes, tile: _Tile, slot: Value) -> None:
    d_x = tile.inputs(refs.d_x)

    def add(row: Operand, column: Operand, channels: Span, change: Value) -> None:
        d_x[row, column, channels] += change

    matrices = [scheme.from_inputs for scheme in schemes]
    read = _reader(_as_grid(refs.inputs, matrices), slot)
    _transform(refs, [matrix.T for matrix in matrices], d_x.shape[-1], read, add)


def _multiply_columns(left: Array, right: Array, count: Value, result: Array, add: Value) -> None:
    """result = left.T @ right, over `count` rows; plus what it held if `add`."""
    channels, features = result.shape
    width = panel_width(features)
    for column in loop(0, features, width):
        for first, length in strips(channels):
            sums = accumulators(length, width)
            targets = [result.at(first + i, column) for i in range(length)]
            for target in targets:
                prefetch_row(target, width)
            for row in loop(count):
                factor = right[row, Span(column, width)]
                for i in range(length):
                    sums[i] += factor * left[row, first + i]
            _store(sums, targets, add)
