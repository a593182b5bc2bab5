"""Examples that are made only when they are asked for."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Lazy:
    """Stands for an array of [N, H, W, C]. Indexing its first axis gives a plain array."""

    read: Callable[[np.ndarray], np.ndarray]  # The examples of some keys.
    keys: np.ndarray
    sketches: np.ndarray  # A few numbers for each, which stand for it in checksums.
    example_shape: tuple[int, ...]
    dtype: np.dtype
    ndim = 4

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.example_shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, rows: Any) -> np.ndarray:
        keys = np.asarray(self.keys[rows])
        examples = self.read(keys.ravel()) if keys.size else np.empty(0, self.dtype)
        return examples.reshape(*keys.shape, *self.example_shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def subset(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, keys=self.keys[rows], sketches=self.sketches[rows])


def sketched(array: Any) -> np.ndarray:
    return array.sketches if isinstance(array, Lazy) else array
