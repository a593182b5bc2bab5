"""Fits each channel's mean and deviation, so that neither gaps nor glitches move them."""

import dataclasses
import warnings
from collections.abc import Iterable

import numpy as np

from scae_jax.data._config import Reading
from scae_jax.data._dataset import sample_rows
from scae_jax.data._preparation import CLIPPED, DEVIATIONS, MOST_STRAYS, Preparation
from scae_jax.data._ranges import Range, kind_of
from scae_jax.data._resizing import Pixels, among

_SAMPLE_VALUES, _FEWEST_SAMPLED = 2**22, 40
_RARE = 0.05  # Of the examples. What more of them reach, such as a spike, is no glitch.
_HARMFUL = 2  # Times the deviation. Glitches that do less to it are kept.


def standardising(start: Preparation, batches: Iterable[Pixels], rows: np.ndarray) -> Preparation:
    """Gives each channel its mean as the middle level, and the same deviation."""
    wanted = max(_FEWEST_SAMPLED, _SAMPLE_VALUES // int(np.prod(start.image_shape)))
    sampled, channels = rows[np.sort(sample_rows(len(rows), wanted))], start.image_shape[2]
    sample = np.concatenate([x.values for x in among(batches, sampled)], dtype=float)
    sample = sample.reshape(len(sample), -1, channels)
    with warnings.catch_warnings(action="ignore"):  # A channel may be all NaN.
        middle = np.nan_to_num(np.nanmedian(sample, axis=(0, 1)))
        low, high = _floor(sample, middle), -_floor(-sample, -middle)

    sums = np.zeros((2, 3, channels))  # Of all values and of the usual ones: powers 0, 1 and 2.
    for values, _ in among(batches, rows):
        flat = values.reshape(-1, channels).astype(float)
        is_usual = (flat >= low) & (flat <= high)
        for own, counts in zip(sums, (~np.isnan(flat), is_usual), strict=True):
            offsets = np.where(counts, flat - middle, 0)
            own += counts.sum(axis=0), offsets.sum(axis=0), np.square(offsets).sum(axis=0)
    means, squares = (sums[:, power] / sums[:, 0].clip(1) for power in (1, 2))
    deviations = np.sqrt((squares - np.square(means)).clip(0))
    chosen = (deviations[0] > _HARMFUL * deviations[1]).astype(int), np.arange(channels)
    mean, deviation = middle + means[chosen], deviations[chosen]
    reach = np.where(mean + deviation > mean, deviation, np.maximum(1, 1e-9 * abs(mean)))
    ends = mean[:, None] + reach[:, None] * [-DEVIATIONS / 2, DEVIATIONS / 2]
    scaling = tuple(Range(*x) for x in ends.tolist())
    return dataclasses.replace(start, kind=kind_of(values), units=None, scaling=scaling)


def _floor(sample: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Of [N, positions, C]: each channel's bound, below which glitches lie."""
    # The lowest value may be a filler, however common. The median may be a sparse channel's 0.
    rest = np.where((sample == np.nanmin(sample, axis=(0, 1))) | (sample == middle), np.nan, sample)
    lows, highs = np.nanmin(rest, axis=1), np.nanmax(rest, axis=1)
    low = np.fmin(middle, np.nanquantile(lows, _RARE, axis=0, method="higher"))
    high = np.fmax(middle, np.nanquantile(highs, 1 - _RARE, axis=0, method="lower"))
    spans = 3 + 100 / np.isfinite(lows).sum(axis=0)  # Few examples show less of the true span.
    return np.where(high > low, low - spans * (high - low), -np.inf)


def tolerating(fitted: Preparation, batches: Iterable[Pixels], reading: Reading) -> Preparation:
    """Says what is missing or clipped in the data, none of which the model will then refuse."""
    farthest, missing, worst = 0.0, False, (0.0, 0.0)
    for values, _ in batches:
        distances = np.nan_to_num(fitted.distances(values)).reshape(len(values), -1)
        missing |= bool(np.isnan(values).any())
        if distances.max() > CLIPPED:
            worst = max(worst, (distances.max(), float(values.flat[distances.argmax()])))
            most = np.quantile(distances, 1 - MOST_STRAYS, axis=1, method="higher").max()
            farthest = max(farthest, float(most))
    if missing:
        reading.say("Some values are missing. Each counts as the mean of its channel.")
    if worst[0]:
        reading.warn(
            f"Values such as {worst[1]:.9g} are clipped to {CLIPPED} deviations. If that one means "
            f"no data, set {reading.field('no_data', f'{worst[1]:.9g}')}."
        )
    tolerated = 2 * farthest if farthest > CLIPPED else 0.0
    return dataclasses.replace(fitted, farthest=max(fitted.farthest, tolerated))
