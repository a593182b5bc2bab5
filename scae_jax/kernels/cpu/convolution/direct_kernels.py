"""Convolution kernels: matrix products that read their windows in place.

A *row* is one output position of one image. Every product keeps TILE x PANEL sums in
registers, and works through CHUNK rows at a time so that they stay in cache.
"""

import math

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs, share
from scae_jax.kernels.cpu.native.language import (
    Array,
    Span,
    Value,
    Variable,
    accumulators,
    loop,
    when,
    where,
)
from scae_jax.kernels.cpu.native.tiles import PANEL, TILE, Strip, multiply, strips

CHUNK = 32 * TILE


def _window_start(images: Array, starts: Array, row: Value) -> Value:
    """Where a row's window begins in the flattened images."""
    positions = starts.shape[0]
    return row // positions * math.prod(images.shape[1:]) + starts[row % positions]


def _locate_windows(refs: Refs, images: Array, chunk: Value, count: Value) -> Value:
    """Returns the start of a chunk's first window, and stores every window's offset from it."""
    origin = _window_start(images, refs.starts, chunk)
    for row in loop(count):
        refs.offsets[row] = _window_start(images, refs.starts, chunk + row) - origin
    return origin


def _through_relu(refs: Refs, row: Value, columns: Span) -> Value:
    features = refs.y.shape[-1]
    y, d_y = (array.reshape(-1, features)[row, columns] for array in (refs.y, refs.d_y))
    return where(y > 0.0, d_y, 0.0)


def conv_forward(task: Value, refs: Refs, *, size: int) -> None:
    _, _, width, channels = refs.x.shape
    x, y = refs.x.reshape(-1), refs.y.reshape(-1, refs.y.shape[-1])
    stop = fn.minimum((task + 1) * CHUNK, y.shape[0])
    for panel in loop(refs.weights.shape[0]):
        weights = refs.weights.at(panel).reshape(size, size * channels, PANEL)
        for first in loop(task * CHUNK, stop, TILE):
            rows = [fn.minimum(first + i, stop - 1) for i in range(TILE)]  # The last may repeat.
            starts = [_window_start(refs.x, refs.starts, row) for row in rows]
            sums = [Variable(refs.bias[panel, :]) for _ in rows]
            for line in loop(size):
                lines = [x.at(start + line * (width * channels)) for start in starts]
                multiply(sums, lines, weights.at(line))
            for row, total in zip(rows, sums, strict=True):
                y[row, Span(panel * PANEL, PANEL)] = fn.maximum(total, 0.0)


def conv_input_gradient(task: Value, refs: Refs, *, images_per_task: int) -> None:
    batch, _, width, channels = refs.d_x.shape
    size, _, panels, features, _ = refs.weights.shape
    positions = refs.starts.shape[0]
    first_image = task * images_per_task
    stop_image = fn.minimum(first_image + images_per_task, batch)
    for image in loop(first_image, stop_image):
        refs.d_x.at(image).fill(0.0)

    for chunk in loop(first_image * positions, stop_image * positions, CHUNK):
        count = fn.minimum(stop_image * positions - chunk, CHUNK)
        origin = _locate_windows(refs, refs.d_x, chunk, count)
        for row in loop(count):
            for column in loop(0, features, PANEL):
                columns = Span(column, PANEL)
                refs.d_rows[row, columns] = _through_relu(refs, chunk + row, columns)
        for tap in loop(size * size):
            line, step = tap // size, tap % size
            for panel in loop(panels):
                target = (line * width + step) * channels + panel * PANEL
                for first in loop(0, count, TILE):
                    sums = accumulators(TILE, PANEL)
                    d_rows = [refs.d_rows.at(first + i) for i in range(TILE)]
                    multiply(sums, d_rows, refs.weights.at(line, step, panel))
                    for i, total in enumerate(sums):
                        with when(first + i < count):
                            start = origin + refs.offsets[first + i] + target
                            refs.d_x.reshape(-1)[Span(start, PANEL)] += total


def conv_weight_gradients(task: Value, refs: Refs) -> None:
    tasks, size, line_length, features = refs.d_weights.shape
    batch, _, width, channels = refs.x.shape
    d_weights, d_bias = refs.d_weights.at(task), refs.d_bias.at(task)
    d_weights.fill(0.0)
    d_bias.fill(0.0)

    start, stop = share(task, tasks, batch * refs.starts.shape[0])
    for chunk in loop(start, stop, CHUNK):
        count = fn.minimum(stop - chunk, CHUNK)
        for row in loop(count):
            for panel in loop(features // PANEL):
                columns = Span(panel * PANEL, PANEL)
                d_row = _through_relu(refs, chunk + row, columns)
                refs.d_panels[panel, row, :] = d_row
                d_bias[columns] += d_row
        origin = _locate_windows(refs, refs.x, chunk, count)
        for line in loop(size):
            source = origin + line * (width * channels)
            for strip in strips(line_length):
                _add_strip(refs, count, source, d_weights.at(line), strip)


def _add_strip(refs: Refs, count: Value, source: Value, d_line: Array, strip: Strip) -> None:
    """Adds a chunk's gradient for a strip of the window's line that begins at `source`."""
    first, length = strip
    for row in loop(count):
        window = Span(source + first + refs.offsets[row], length)
        refs.strip[row, Span(0, length)] = refs.x.reshape(-1)[window]
    for panel in loop(refs.d_panels.shape[0]):
        sums = accumulators(length, PANEL)
        for row in loop(count):
            d_row = refs.d_panels[panel, row, :]
            for i in range(length):
                sums[i] += d_row * refs.strip[row, i]
        for i, total in enumerate(sums):
            d_line[first + i, Span(panel * PANEL, PANEL)] += total
