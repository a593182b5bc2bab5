"""Values that were not measured: NaN, infinity, and those that are declared to mean no data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from scae_jax import InputError


def parse_no_data(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(x) for x in text.strip("()[] ").split(",") if x.strip())
    except ValueError:
        raise InputError(f"no_data must list numbers, as in -9999,0, not {text!r}.") from None


def is_missing(values: Any, no_data: Iterable[float]) -> Any:
    """Of NumPy or JAX values. They are compared as float32, which is what ONNX is given."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
        missing = ~values.__array_namespace__().isfinite(values)
        for value in no_data:
            missing |= values == np.float32(value)
    return missing


def with_gaps(values: np.ndarray, no_data: Iterable[float]) -> np.ndarray:
    """With NaN for all that is missing."""
    missing = is_missing(values, no_data)
    if not missing.any():
        return values
    return np.where(missing, np.nan, values.astype(np.promote_types(values.dtype, np.float32)))
