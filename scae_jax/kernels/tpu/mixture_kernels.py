"""The template mixture on TPUs. Warped templates never leave the chip.

Pixels lie along the lanes. A template is sampled by multiplying it with interpolation weights,
so there is no gather, and no scatter on the way back. `refs.numbers` holds, for each part, the
six entries of `to_template`, its log presence, the precision, the gain of tied alpha, and its
colour.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from scae_jax.kernels.tpu.pallas import Refs

LOG_PRESENCE, PRECISION, GAIN, COLOR = range(6, 10)
_NOTHING = -1e30


def _dot(a: Array, b: Array, b_axis: int = 0) -> Array:
    return jax.lax.dot_general(a, b, (((1,), (b_axis,)), ((), ())), jax.lax.Precision.HIGHEST)


def _over_lines(x: Array) -> Array:
    return x.sum(axis=0, keepdims=True)


def _interpolation(position: Array, lines: int) -> tuple[Array, Array]:
    """Each template line's share [lines, pixels] of a sample, and the share's derivative."""
    below = jnp.floor(position)
    line = jax.lax.broadcasted_iota(jnp.int32, (lines, position.shape[1]), 0).astype(jnp.float32)
    first = jnp.where(line == below, 1.0, 0.0)
    slope = jnp.where(line == below + 1, 1.0, 0.0) - first
    return first + slope * (position - below), slope


@dataclasses.dataclass
class _Part:
    """One part, over one tile of pixels. Lists have a [1, pixels] array for each channel."""

    planes: list[Array]
    numbers: list[Array]
    pixels: list[Array]
    x: Array
    y: Array

    def __post_init__(self) -> None:
        a, b, c, d, e, f = self.numbers[:6]
        channels, (height, width) = len(self.pixels), self.planes[0].shape
        self.across, self.d_across = _interpolation(a * self.x + b * self.y + c, width)
        self.down, self.d_down = _interpolation(d * self.x + e * self.y + f, height)
        self.lines = [_dot(plane, self.across) for plane in self.planes]
        self.sampled = [_over_lines(lines * self.down) for lines in self.lines]

        self.means = [self.numbers[COLOR + c] * self.sampled[c] for c in range(channels)]
        alpha = self.sampled[channels:] or [mean * self.numbers[GAIN] for mean in self.means]
        self.logits = [x + self.numbers[LOG_PRESENCE] for x in alpha]
        self.errors = [pixel - mean for pixel, mean in zip(self.pixels, self.means, strict=True)]
        self.joint = [
            self.logits[c % len(alpha)] - 0.5 * self.numbers[PRECISION] * error * error
            for c, error in enumerate(self.errors)
        ]


def _rows(ref: Any, *index: Any) -> list[Array]:
    return [ref[(*index, row)] for row in range(ref.shape[len(index)])]


def _accumulate(sums: list[Array], logit: Array, *values: Array) -> list[Array]:
    """Extends a running [largest logit, sum of weights, weighted sum of each value]."""
    largest = jnp.maximum(sums[0], logit)
    kept, new = jnp.exp(sums[0] - largest), jnp.exp(logit - largest)
    terms: list[Any] = [1.0, *values]
    return [largest, *(s * kept + new * v for s, v in zip(sums[1:], terms, strict=True))]


def mixture_forward(refs: Refs) -> None:
    """A program takes a tile of one image, and loops over the parts."""
    pixels, x, y = _rows(refs.image), refs.x[...], refs.y[...]

    def add_part(m: Array, sums: Any) -> Any:
        part = _Part(_rows(refs.planes, m), _rows(refs.numbers, m), pixels, x, y)
        by_channel = zip(sums[0], part.joint, part.errors, strict=True)
        return (
            [_accumulate(s, joint, error) for s, joint, error in by_channel],
            [_accumulate(s, logit) for s, logit in zip(sums[1], part.logits, strict=True)],
        )

    nothing, zero = jnp.full_like(x, _NOTHING), jnp.zeros_like(x)
    empty = [[nothing, zero, zero]] * len(pixels), [[nothing, zero]] * refs.normaliser.shape[0]
    joint, normaliser = jax.lax.fori_loop(0, refs.planes.shape[0], add_part, empty)
    for c, (largest, total, error) in enumerate(joint):
        refs.joint[c], refs.mean_error[c] = largest + jnp.log(total), error / total
    for g, (largest, total) in enumerate(normaliser):
        refs.normaliser[g] = largest + jnp.log(total)


def _weighted(logits: list[Array], log_sums: Any, cotangents: Any, tile: Array) -> list[Array]:
    # An absent part's huge logit may round differently from the one that went into the sum.
    return [
        jnp.exp(jnp.minimum(logit - log_sums[tile, row], 0.0)) * cotangents[tile, row]
        for row, logit in enumerate(logits)
    ]


def _gradients(part: _Part, d_joint: list[Array], d_logits: list[Array]) -> list[Array]:
    """Of each plane, then of each of the part's numbers, the latter still by pixel."""
    numbers, channels, zero = part.numbers, range(len(part.pixels)), jnp.zeros_like(part.x)
    d_precision = sum((-0.5 * d * e * e for d, e in zip(d_joint, part.errors, strict=True)), zero)
    d_means = [d_joint[c] * numbers[PRECISION] * part.errors[c] for c in channels]
    for c in channels:
        d_logits[c % len(d_logits)] += d_joint[c]
    d_alpha, d_gain = d_logits, zero
    if len(part.planes) == len(channels):  # Tied alpha.
        d_means = [d_means[c] + d_logits[c] * numbers[GAIN] for c in channels]
        d_alpha, d_gain = [], sum((d_logits[c] * part.means[c] for c in channels), zero)
    d_sampled = [d_means[c] * numbers[COLOR + c] for c in channels] + d_alpha

    d_planes, d_column, d_row = [], zero, zero
    for plane, lines, d in zip(part.planes, part.lines, d_sampled, strict=True):
        d_planes.append(_dot(part.down * d, part.across, b_axis=1))
        d_column += d * _over_lines(_dot(plane, part.d_across) * part.down)
        d_row += d * _over_lines(lines * part.d_down)
    d_pose = [d * factor for d in (d_column, d_row) for factor in (part.x, part.y, 1.0)]
    d_color = [d_means[c] * part.sampled[c] for c in channels]
    return [*d_planes, *d_pose, sum(d_logits, zero), d_precision, d_gain, *d_color]


def mixture_backward(refs: Refs) -> None:
    """A program takes one part of one image, and loops over the tiles."""
    planes, numbers = _rows(refs.planes), _rows(refs.numbers, 0)

    def add_tile(tile: Array, sums: list[Array]) -> list[Array]:
        part = _Part(planes, numbers, _rows(refs.image, tile), refs.x[tile], refs.y[tile])
        d_joint = _weighted(part.joint, refs.joint, refs.d_joint, tile)
        d_logits = _weighted(part.logits, refs.normaliser, refs.d_normaliser, tile)
        return [a + b for a, b in zip(sums, _gradients(part, d_joint, d_logits), strict=True)]

    zeros = [
        *map(jnp.zeros_like, planes),
        *[jnp.zeros(refs.x.shape[1:], jnp.float32)] * len(numbers),
    ]
    sums = jax.lax.fori_loop(0, refs.x.shape[0], add_tile, zeros)
    for index, d_plane in enumerate(sums[: len(planes)]):
        refs.d_planes[index] = d_plane
    for index, by_pixel in enumerate(sums[len(planes) :]):
        refs.d_numbers[index] = by_pixel.sum(axis=1, keepdims=True)
