"""Chooses each step's examples and gets them to the devices ahead of time."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from scae_jax.training._config import TrainingConfig
from scae_jax.training._devices import Devices
from scae_jax.training._step import Batch

Item = TypeVar("Item")
Result = TypeVar("Result")

_PREFETCH_DEPTH = 3


def example_indices(seed: int, size: int, start: int, stop: int) -> np.ndarray:
    """A stretch of the endless sequence in which every epoch is a new permutation."""
    epochs = range(start // size, (stop - 1) // size + 1)
    return np.concatenate(
        [_permutation(seed, e, size)[max(0, start - e * size) : stop - e * size] for e in epochs]
    )


@functools.lru_cache(maxsize=2)
def _permutation(seed: int, epoch: int, size: int) -> np.ndarray:
    # RandomState, because NumPy promises that its streams never change.
    return np.random.RandomState([seed, epoch]).permutation(size).astype(np.int32)


class Feed:
    """Keeps small data on every device and sends indices; sends the examples of large data."""

    def __init__(
        self,
        examples: Mapping[str, np.ndarray],
        devices: Devices,
        config: TrainingConfig,
        capacity: int,
    ) -> None:
        self._examples, self._devices = dict(examples), devices
        self._seed, self._batch_size, self._capacity = config.seed, config.batch_size, capacity
        self._size = min((len(array) for array in examples.values()), default=1)
        fits = sum(array.nbytes for array in examples.values()) <= config.resident_megabytes * 2**20
        # Several hosts always stream, so that each reads only its share.
        self.is_resident = not examples or (fits and devices.hosts == 1)

    @functools.cached_property
    def resident(self) -> Any:
        """Flat, because accelerators pad the last two axes of an array."""
        kept = self._examples if self.is_resident else {}
        rows = {name: np.asarray(x).reshape(len(x), -1) for name, x in kept.items()}
        return self._devices.replicate(rows)

    def inputs(self, step: int) -> Any:
        """What the devices need for the `capacity` steps from `step` on."""
        start, count = step * self._batch_size, self._capacity * self._batch_size
        indices: np.ndarray = np.zeros(count, np.int32)
        if self._examples:
            indices = example_indices(self._seed, self._size, start, start + count)
        indices = indices.reshape(self._capacity, len(self._devices), -1).swapaxes(0, 1)
        indices = indices[self._devices.share]
        if self.is_resident:
            return self._devices.scatter(indices)
        return self._devices.scatter({name: x[indices] for name, x in self._examples.items()})

    def batch(self, resident: Batch, inputs: Any) -> Batch:
        """On the device: one step's examples, from its slice of `inputs`."""
        if not self.is_resident:
            return dict(inputs)
        return {
            name: rows[inputs].reshape(-1, *self._examples[name].shape[1:])
            for name, rows in resident.items()
        }


def prefetch(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but a thread computes the results a few items ahead."""
    waiting = collections.deque[Future[Result]]()
    with ThreadPoolExecutor(1, "prefetch") as thread:
        for item in items:
            waiting.append(thread.submit(function, item))
            if len(waiting) > _PREFETCH_DEPTH:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
