"""Images that stay in their files, and are decoded batch by batch with Grain."""

import contextlib
import hashlib
import threading
from pathlib import Path

import joblib
import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._config import Reading
from scae_jax.data._dataset import sample_rows
from scae_jax.data._fitting import fitted_to, tint_of
from scae_jax.data._ink import is_clean
from scae_jax.data._lazy import Lazy
from scae_jax.data._own.decoding import decode_for, size_of
from scae_jax.data._own.images import Spool
from scae_jax.data._own.pictures import attempt, is_large
from scae_jax.data._preparation import Preparation
from scae_jax.data._resizing import Pixels

_DIGEST, _SAMPLE = 4, 500  # Words of 32 bits, and images.
_ONE_LARGE_FILE = threading.Lock()


def sketch(pixels: Pixels) -> Pixels:
    """What is kept of an image: a digest, and then all that lets one image change a preparation."""
    values, opacity = pixels
    contents = b"".join(x.tobytes() for x in pixels if x is not None)
    digest = np.frombuffer(hashlib.sha256(contents).digest(), "<u4", _DIGEST)
    is_bytes = values.dtype == np.uint8
    traits = [tint_of(values), values.max(), -float(values.min()), not is_bytes]
    may_be_ink = is_bytes and values.shape[-1] == 1
    traits += [not is_clean(x).all() for x in (values, ~values)] if may_be_ink else [True, True]
    return Pixels(np.r_[digest, traits, opacity is not None][None])


def streamed(
    files: list[Path],
    sketches: np.ndarray,
    is_train: np.ndarray,
    start: Preparation,
    reading: Reading,
) -> tuple[Lazy, Preparation]:
    """It is fitted to whole images: a sample, and those that stand out most in each trait."""
    import grain  # Slow to import.

    threads, preparation = joblib.cpu_count(), start  # Those that this process may use.

    def decoded(file: Path) -> Pixels:
        with _ONE_LARGE_FILE if is_large(size_of(file)) else contextlib.nullcontext():
            return decode_for(file, start)

    def pixels_at(key: int) -> Pixels:
        if isinstance(pixels := attempt(decoded, files[key]), str):
            raise InputError(f"{files[key]} has changed: {pixels}. Restore it, and resume.")
        return pixels

    def each(keys: np.ndarray) -> grain.MapDataset:
        return grain.MapDataset.source(keys.tolist()).map(pixels_at)

    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=4 * threads)
    if not reading.model:
        rows = np.flatnonzero(is_train)
        rows = rows[np.union1d(sample_rows(len(rows), _SAMPLE), sketches[rows, _DIGEST:].argmax(0))]
        sample = Spool(each(rows).to_iter_dataset(options))
        preparation = fitted_to(sample, np.arange(len(rows)), start, reading)
    are_bytes = preparation.kind == "bytes" and not preparation.scaling
    shape, dtype = preparation.image_shape, np.dtype(np.uint8 if are_bytes else np.float32)

    def read(keys: np.ndarray) -> np.ndarray:
        levels = each(keys).map(preparation).to_iter_dataset(options)
        rounded = (x.round() if are_bytes else x for x in levels)
        return _storage.collect(rounded, (len(keys), *shape), dtype)

    return Lazy(read, np.arange(len(files)), sketches, shape, dtype), preparation
