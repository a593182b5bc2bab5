"""Images that stay in their files, and are decoded batch by batch with Grain."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._config import Reading
from scae_jax.data._lazy import Lazy
from scae_jax.data._own.decoding import decode
from scae_jax.data._own.pictures import attempt
from scae_jax.data._preparation import Preparation

THUMBNAIL = 16  # Every file is first read at this size, to be checked and summed.


def streamed(
    files: list[Path], thumbnails: np.ndarray, fitted: Preparation, reading: Reading
) -> tuple[Lazy, Preparation]:
    """Each image is scaled until it covers the square of `image_size`, and loses its ends."""
    import grain  # Slow to import.

    if thumbnails.dtype != np.uint8 and not fitted.is_given:
        raise InputError(
            "Streamed images of more than 8 bits need their black and white, as in "
            f"{reading.field('value_range', '0..4095')}."
        )
    side = reading.config.image_size
    preparation = dataclasses.replace(
        fitted,
        image_shape=(side, side, fitted.image_shape[2]),
        crops=True,
        polarity="kept" if fitted.polarity == "ink" else fitted.polarity,
    )
    threads = os.cpu_count() or 1

    def read_one(key: int) -> np.ndarray:
        pixels = attempt(lambda file: decode(file, (side, side), crop=True), files[key])
        if isinstance(pixels, str):
            raise InputError(f"{files[key]} has changed: {pixels}. Restore it, and resume.")
        return np.asarray(preparation(pixels))

    def read(keys: np.ndarray) -> np.ndarray:
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=4 * threads)
        images = grain.MapDataset.source(keys.tolist()).map(read_one).to_iter_dataset(options)
        return _storage.collect(images, (len(keys), *preparation.image_shape), thumbnails.dtype)

    keys = np.arange(len(files))
    return Lazy(read, keys, thumbnails, preparation.image_shape, thumbnails.dtype), preparation
