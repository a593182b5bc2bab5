"""Many small matrix products, one per capsule. XLA's run at a quarter of a CPU's speed."""

from collections.abc import Iterator

import jax.numpy as jnp
from jaxtyping import Array

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native import runtime
from scae_jax.kernels.cpu.native.call import Refs, floats, kernel_call
from scae_jax.kernels.cpu.native.language import LANES, Span, Value, accumulators, loop
from scae_jax.kernels.cpu.native.language import Array as Memory
from scae_jax.kernels.cpu.native.tiles import PANEL, TILE, multiply, prefetch_row
from scae_jax.kernels.passes import from_passes


def matmul(a: Array, b: Array) -> Array:
    """[G, M, K] by [G, K, N], or by one [K, N] for all."""
    for_each = jnp.broadcast_to(b.astype(jnp.float32), (len(a), *b.shape[-2:]))
    return _product(a.astype(jnp.float32), for_each).astype(jnp.result_type(a, b))


def _backward(saved: tuple[Array, Array], d_result: Array) -> tuple[Array, Array]:
    a, b = saved
    return _call(d_result, b, transpose_b=True), _call(a, d_result, transpose_a=True)


_product = from_passes(lambda a, b: (_call(a, b), (a, b)), _backward)


def _call(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    rows, depth = (a.shape[2], a.shape[1]) if transpose_a else a.shape[1:]
    columns = b.shape[1 if transpose_b else 2]
    scratch = {"panel": floats(depth, _width(columns))}
    if transpose_a:
        scratch["tiles"] = floats(-(-rows // _height(rows)), depth, _height(rows))
    return kernel_call(
        _matmul,
        tasks=len(a),
        inputs={"a": a, "b": b},
        outputs={"result": floats(len(a), rows, columns)},
        scratch=scratch,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
    )["result"]


def _height(rows: int) -> int:
    """Of a tile. Where one register holds its width, there is room for twice the rows."""
    return min(rows, 2 * TILE if runtime.has_wide_vectors() else TILE)


def _width(columns: int) -> int:
    """Of a tile. Two wide registers halve the loads, where few columns are then computed twice."""
    return 2 * PANEL if runtime.has_wide_vectors() and columns >= 4 * PANEL else min(columns, PANEL)


def _pieces(whole: int, piece: int) -> Iterator[tuple[Value, Value]]:
    """Each one's index and start. The last may overlap the one before."""
    for index in loop(-(-whole // piece)):
        yield index, fn.minimum(index * piece, whole - piece)


def _matmul(group: Value, refs: Refs, *, transpose_a: bool, transpose_b: bool) -> None:
    a, b, result = (array.at(group) for array in (refs.a, refs.b, refs.result))
    (rows, columns), panel = result.shape, refs.panel
    height, (depth, width) = _height(rows), panel.shape
    if transpose_a:
        for k in loop(depth):
            for tile, top in _pieces(rows, height):
                refs.tiles[tile, k, :] = a[k, Span(top, height)]

    for _, left in _pieces(columns, width):
        if transpose_b:
            _transpose_into(panel, b, left)
        else:
            for k in loop(depth):
                panel[k, :] = b[k, Span(left, width)]
                prefetch_row(b.at(k, left + 2 * PANEL), width)
        for tile, top in _pieces(rows, height):
            sums = accumulators(height, width)
            for i in range(height):
                prefetch_row(result.at(top + i, left + width), width)
            if transpose_a:
                multiply(sums, [refs.tiles.at(tile, 0, i) for i in range(height)], panel, height)
            else:
                multiply(sums, [a.at(top + i) for i in range(height)], panel)
            for i, total in enumerate(sums):
                result[top + i, Span(left, width)] = total


def _transpose_into(panel: Memory, matrix: Memory, first_row: Value) -> None:
    depth, width = panel.shape
    if depth < 4 or width < LANES:
        for k in loop(depth):
            for j in range(width):
                panel[k, j] = matrix[first_row + j, k]
        return
    for _, left in _pieces(width, LANES):
        for _, k in _pieces(depth, 4):
            quads = [matrix.at(first_row + left + i, k).reshape(4) for i in range(LANES)]
            for i, column in enumerate(fn.gather_quads(quads)):
                panel[k + i, Span(left)] = column
