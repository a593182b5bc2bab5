"""The convolution in Winograd's form on CPUs: lays out its tiles, and calls its kernels."""

import itertools
import math

import numpy as np
from jaxtyping import Array

from scae_jax.kernels.cpu.convolution import winograd_kernels as kernels
from scae_jax.kernels.cpu.convolution.winograd_kernels import Schemes
from scae_jax.kernels.cpu.convolution.winograd_scheme import Scheme
from scae_jax.kernels.cpu.native.call import Spec, floats, kernel_call, reduction_tasks
from scae_jax.kernels.cpu.native.tiles import PANEL, TILE, panel_width
from scae_jax.kernels.passes import from_passes

_LONGEST_CHUNK = 12 * TILE
# A product's transforms take as long as multiplying this many channels.
_TRANSFORM_COST = 24


def choose_schemes(image: tuple[int, ...], size: int, stride: int) -> Schemes | None:
    """None where the direct form is faster. The batch has no say, since rounding would show it."""
    _, height, width, channels = image
    rows, columns = ((extent - size) // stride + 1 for extent in (height, width))
    down, across = (Scheme.cheapest(outputs, size, stride) for outputs in (rows, columns))
    if not down or not across or channels % PANEL:
        return None
    cost = down.cost(rows) * across.cost(columns) * (1 + _TRANSFORM_COST / channels)
    return (down, across) if cost < 0.9 else None


def _output_grid(x: Array, schemes: Schemes) -> list[int]:
    return [(n - s.size) // s.stride + 1 for n, s in zip(x.shape[1:3], schemes, strict=True)]


def _tables(x: Array, schemes: Schemes) -> dict[str, np.ndarray]:
    # Along each axis: a tile's first output, and how many it shares with the tile before it.
    axes = [
        [(min(i, n - s.tile), max(0, i + s.tile - n)) for i in range(0, n, s.tile)]
        for n, s in zip(_output_grid(x, schemes), schemes, strict=True)
    ]
    down, across = schemes
    sum_of = (down.sum_of[:, None] * (across.sum_of.max() + 1) + across.sum_of).ravel()
    return {
        "tiles": np.array(list(itertools.product(*axes)), np.int32),
        "sum_of": sum_of.astype(np.int32),
        "earlier_terms": np.tril(sum_of[:, None] == sum_of, -1).sum(axis=1, dtype=np.int32),
    }


def _scratch(x: Array, features: int, tables: dict[str, np.ndarray], span: int) -> dict[str, Spec]:
    tiles = math.ceil(len(x) / reduction_tasks(len(x))) * len(tables["tiles"])
    chunk = math.ceil(tiles / math.ceil(tiles / _LONGEST_CHUNK) / TILE) * TILE
    # Rows are a cache line longer than they need be, so that a column falls in many cache sets.
    return {
        "inputs": floats(len(tables["sum_of"]), chunk, x.shape[-1] + PANEL),
        "sums": floats(int(tables["sum_of"].max()) + 1, chunk, features + PANEL),
        "halfway": floats(span, span, kernels.STRETCH),
    }


def _longest_side(schemes: Schemes) -> int:
    return max(scheme.span for scheme in schemes)


def _transform_weights(weights: Array, schemes: Schemes) -> Array:
    size, _, channels, features = weights.shape
    products = math.prod(len(scheme.sum_of) for scheme in schemes)
    panels = weights.reshape(size, size, channels, -1, panel_width(features)).swapaxes(2, 3)
    return kernel_call(
        kernels.winograd_weights,
        tasks=panels.shape[2],
        inputs={"taps": panels},
        outputs={"weights": floats(products, *panels.shape[2:])},
        scratch={"halfway": floats(*[_longest_side(schemes)] * 2, kernels.STRETCH)},
        schemes=schemes,
    )["weights"]


def _forward(
    x: Array, weights: Array, bias: Array, schemes: Schemes
) -> tuple[Array, tuple[Array, ...]]:
    """Channels and features must be whole panels."""
    tables = _tables(x, schemes)
    y = kernel_call(
        kernels.winograd_forward,
        tasks=(tasks := reduction_tasks(len(x))),
        inputs={"x": x, "weights": _transform_weights(weights, schemes), "bias": bias, **tables},
        outputs={"y": floats(len(x), *_output_grid(x, schemes), len(bias))},
        scratch=_scratch(x, len(bias), tables, _longest_side(schemes)),
        schemes=schemes,
        shares=tasks,
    )["y"]
    return y, (x, weights, y)


def _backward(schemes: Schemes, saved: tuple[Array, ...], d_y: Array) -> tuple[Array, Array, Array]:
    x, weights, y = saved
    tables, tasks = _tables(x, schemes), reduction_tasks(len(x))
    transposed = _transform_weights(weights.swapaxes(2, 3), schemes)
    results = kernel_call(
        kernels.winograd_backward,
        tasks=tasks,
        inputs={"x": x, "y": y, "d_y": d_y, "weights": transposed, **tables},
        outputs={
            "d_x": floats(*x.shape),
            "d_taps": floats(*weights.shape),
            "d_bias": floats(y.shape[-1]),
        },
        summed=("d_taps", "d_bias"),
        scratch=_scratch(x, y.shape[-1], tables, _longest_side(schemes))
        | {"d_weights": floats(len(transposed), *weights.shape[2:])},
        schemes=schemes,
    )
    return results["d_x"], results["d_taps"], results["d_bias"]


conv_relu = from_passes(_forward, _backward, 3)
