"""Which stored values are black and white."""

import math
import re
from typing import Any, Literal, NamedTuple

import numpy as np

from scae_jax import InputError

Kind = Literal["bytes", "integers", "floats"]
OVERSHOOT = 0.25  # Of a usual range, by interpolation or noise.
FEW_LEVELS = 16
_OUTLYING = 4  # Times as far as the rest reach.


class Range(NamedTuple):
    black: float
    white: float

    def __str__(self) -> str:
        return f"{self.black:g}..{self.white:g}"


UNIT, SIGNED, BYTES, WORDS = Range(0, 1), Range(-1, 1), Range(0, 255), Range(0, 65535)


def kind_of(values: Any) -> Kind:
    if values.dtype == np.uint8:
        return "bytes"
    return "integers" if values.dtype.kind in "iu" else "floats"


def parse_range(text: str) -> Range | None:
    if not text:
        return None
    try:
        black, white = map(float, re.split(r"\.\.+|[,:]|\bto\b", text.strip("()[] ")))
    except ValueError:
        black = white = math.nan
    if not (abs(black) < 1e30 and 1e-30 < white - black < 1e30):
        raise InputError(f"value_range must be black, then white, as in 0..4095, not {text!r}.")
    return Range(black, white)


def extent_of(ends: np.ndarray) -> Range:
    """From [N, 4]: each example's lowest value, its percentiles 1 and 99, and its highest.

    A saturated pixel or a glitch in a few examples does not count.
    """
    lows, highs = ends[:, 0], ends[:, 3]
    low = min(np.quantile(lows, 0.01, method="higher"), ends[:, 1].min())
    high = max(np.quantile(highs, 0.99, method="lower"), ends[:, 2].max())
    reach = (_OUTLYING - 1) * (high - low) or math.inf
    return Range(float(lows[lows >= low - reach].min()), float(highs[highs <= high + reach].max()))


def usual_range(kind: Kind, extent: Range, faintest: float) -> Range | None:
    """The narrowest of the ranges of pictures that holds `extent`, if there is one.

    `faintest` is the lowest of the images' maxima, among those that are not black.
    """
    low, high = extent
    if kind != "floats":
        whites = (1, 3, 7, 15, FEW_LEVELS, *(2**bits - 1 for bits in (*range(8, 15), 16)))
        fitting = [Range(0, white) for white in whites if low >= 0 and high <= white]
        return BYTES if high == low == 0 else next(iter(fitting), None)
    if max(-low, high) <= 1 + OVERSHOOT:
        return UNIT if -low <= max(0.02, OVERSHOOT * high) else SIGNED
    # A model of 0..255 takes floats in 0..1 too, so no training image may look like those.
    is_bytes = low >= -0.15 * 255 and 64 <= high <= 1.15 * 255 and faintest > 1 + OVERSHOOT
    return BYTES if is_bytes else None
