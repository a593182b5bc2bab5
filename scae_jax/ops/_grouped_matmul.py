"""Many small matrix products, one per capsule. XLA's run at a quarter of a CPU's speed."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.ops._dispatch import IMPLEMENTATIONS, dispatch
from scae_jax.ops._native import functions as fn
from scae_jax.ops._native.call import Refs, floats, kernel_call
from scae_jax.ops._native.language import Span, Value, accumulators, loop
from scae_jax.ops._native.tiles import PANEL, TILE, multiply
from scae_jax.ops._shapes import check_shapes


def grouped_matmul(
    a: Float[Array, "G M K"], b: Float[Array, "G K N"], *, implementation: str | None = None
) -> Float[Array, "G M N"]:
    check_shapes(a=(a, "G M K"), b=(b, "G K N"))
    implementations = dict.fromkeys(IMPLEMENTATIONS, _with_xla) | {"cpu": _on_cpu}
    return dispatch("grouped_matmul", implementations, implementation, a, b)


def _with_xla(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def _on_cpu(a: Array, b: Array) -> Array:
    return _product(a.astype(jnp.float32), b.astype(jnp.float32)).astype(jnp.result_type(a, b))


@jax.custom_vjp
def _product(a: Array, b: Array) -> Array:
    return _call(a, b)


def _backward(saved: tuple[Array, Array], d_result: Array) -> tuple[Array, Array]:
    a, b = saved
    return _call(d_result, b, transpose_b=True), _call(a, d_result, transpose_a=True)


_product.defvjp(lambda a, b: (_product(a, b), (a, b)), _backward)


def _call(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    rows, depth = (a.shape[2], a.shape[1]) if transpose_a else a.shape[1:]
    return kernel_call(
        _matmul,
        tasks=len(a),
        inputs={"a": a, "b": b},
        outputs={"result": floats(len(a), rows, b.shape[1 if transpose_b else 2])},
        scratch={"panel": floats(depth, PANEL), "tiles": floats(-(-rows // TILE), depth, TILE)},
        transpose_a=transpose_a,
        transpose_b=transpose_b,
    )["result"]


def _matmul(group: Value, refs: Refs, *, transpose_a: bool, transpose_b: bool) -> None:
    a, b, result = (array.at(group) for array in (refs.a, refs.b, refs.result))
    (rows, columns), (tiles, depth, _) = result.shape, refs.tiles.shape

    def rows_of(tile: Value) -> list[Value]:
        return [fn.minimum(tile * TILE + i, rows - 1) for i in range(TILE)]  # The last may repeat.

    for tile in loop(tiles):
        tile_rows = rows_of(tile)
        for k in loop(depth):
            for i, row in enumerate(tile_rows):
                refs.tiles[tile, k, i] = a[k, row] if transpose_a else a[row, k]

    width = min(columns, PANEL)
    panel = refs.panel.reshape(depth, width)
    for start in loop(0, columns, width):
        first = fn.minimum(start, columns - width)  # The last panel may overlap the one before.
        for k in loop(depth):
            if transpose_b:
                for j in range(width):
                    panel[k, j] = b[first + j, k]
            else:
                panel[k, :] = b[k, Span(first, width)]
        for tile in loop(tiles):
            sums = accumulators(TILE, width)
            multiply(sums, [refs.tiles.at(tile, 0, i) for i in range(TILE)], panel, step=TILE)
            for row, total in zip(rows_of(tile), sums, strict=True):
                result[row, Span(first, width)] = total
