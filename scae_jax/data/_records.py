"""Checks that the readers of binary formats share."""

import math
from collections.abc import Sequence

import numpy as np

from scae_jax.data._dataset import Split
from scae_jax.data._files import Contents, damaged


def array_after_header(
    file: Contents, header_bytes: int, shape: Sequence[int], dtype: str
) -> np.ndarray:
    if min(shape) < 1:
        raise damaged(file.path, "holds no examples")
    expected = header_bytes + math.prod(shape) * np.dtype(dtype).itemsize
    if len(file.data) != expected:
        problem = "is truncated" if len(file.data) < expected else "is too long"
        raise damaged(file.path, f"{problem}: {len(file.data):,} bytes, not {expected:,}")
    return np.frombuffer(file.data, dtype, offset=header_bytes).reshape(shape)


def labelled_split(images: np.ndarray, labels: np.ndarray, classes: int, file: Contents) -> Split:
    """`file` is where the labels came from."""
    if labels.shape != (len(images),):
        raise damaged(file.path, f"has {labels.size:,} labels for {len(images):,} images")
    if not np.isin(labels, range(classes)).all():
        raise damaged(file.path, f"has labels outside its {classes} classes")
    return Split(np.ascontiguousarray(images), labels.astype(np.int32))
