"""Arrays that may be larger than memory."""

import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from scae_jax import InputError
from scae_jax.data._lazy import sketched

LARGEST_ARRAY_BYTES = 2**36
LARGEST_IN_MEMORY = 2**29
CHUNK_VALUES = 2**22


def check_size(shape: Sequence[int], dtype: DTypeLike, name: str) -> int:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > LARGEST_ARRAY_BYTES:
        raise InputError(
            f"{name} would take {size / 2**30:,.0f} GiB, and the limit is "
            f"{LARGEST_ARRAY_BYTES >> 30} GiB. Use fewer or smaller images."
        )
    return size


def allocate(shape: Sequence[int], dtype: DTypeLike = np.uint8) -> np.ndarray:
    """In memory if it is small; else in a temporary file, which ends with the process."""
    size = check_size(shape, dtype, f"An array of shape {list(shape)}")
    if size <= LARGEST_IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        try:
            if hasattr(os, "posix_fallocate"):  # A full disk would otherwise kill us later.
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            raise InputError(
                f"Cannot keep {size / 2**30:.1f} GiB of images in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder on a larger disk."
            ) from None
        return np.memmap(file, dtype, "w+", shape=tuple(shape))


def chunks(array: np.ndarray, count: int | None = None) -> Iterator[slice]:
    """Slices of a few megabytes of rows like `array`'s, that cover `count` of them or all."""
    rows = max(1, CHUNK_VALUES // max(1, math.prod(array.shape[1:])))
    return (slice(n, n + rows) for n in range(0, len(array) if count is None else count, rows))


def take(
    array: np.ndarray, indices: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """`convert(array[indices])`, a chunk at a time."""
    example = convert(array[indices[:1]])
    batches = (convert(array[indices[chunk]]) for chunk in chunks(array, len(indices)))
    return collect(batches, (len(indices), *example.shape[1:]), example.dtype)


def collect(batches: Iterable[np.ndarray], shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """The batches in one array, of which `shape` is the most that they can fill."""
    result, count = allocate(shape, dtype), 0
    for batch in batches:
        result[count : count + len(batch)] = batch
        count += len(batch)
    return result[:count]


def sha256(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in map(sketched, arrays):
        for chunk in chunks(array):
            digest.update(np.ascontiguousarray(array[chunk]).data)
    return digest.hexdigest()
