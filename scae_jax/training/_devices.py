"""Maps work over devices. Nothing else knows how arrays are placed."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from scae_jax._errors import InputError
from scae_jax.training._step import AXIS


class Devices:
    """A mapped array has one slice per device along its first axis."""

    def __init__(self, devices: Sequence[Any] | None = None) -> None:
        self._devices = list(devices or jax.local_devices())
        mesh = jax.sharding.Mesh(np.array(self._devices), (AXIS,))
        self._sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(AXIS))

    def __len__(self) -> int:
        return len(self._devices)

    @property
    def platform(self) -> str:
        return str(self._devices[0].platform)

    @property
    def kinds(self) -> list[str]:
        return [device.device_kind for device in self._devices]

    def local_batch_size(self, batch_size: int) -> int:
        below, rest = divmod(batch_size, len(self))
        if rest:
            options = " or ".join(str(n * len(self)) for n in (below, below + 1) if n)
            raise InputError(
                f"batch_size {batch_size} does not divide among {len(self)} devices. Use {options}."
            )
        return below

    def map(self, function: Callable[..., Any], donate_first: bool = False) -> Any:
        donated = (0,) if donate_first else ()
        return jax.pmap(function, AXIS, devices=self._devices, donate_argnums=donated)

    def scatter(self, tree: Any) -> Any:
        """Gives each device its slice of the first axis."""
        return jax.device_put(tree, self._sharding)

    def replicate(self, tree: Any) -> Any:
        def copies(leaf: Any) -> jax.Array:
            one = np.asarray(leaf)[None]
            shape = (len(self), *one.shape[1:])
            # A copy each, since a CPU device may adopt host memory that a donation then overwrites.
            return jax.make_array_from_callback(shape, self._sharding, lambda _: one.copy())

        return jax.tree.map(copies, tree)

    def first(self, tree: Any) -> Any:
        """A host copy of the first device's slice."""
        return jax.tree.map(lambda x: np.array(x.addressable_data(0)).reshape(x.shape[1:]), tree)


class ExampleMap:
    """Applies `function(params, *arrays)` to any number of examples, with one compilation."""

    def __init__(self, function: Callable[..., Any], devices: Devices, batch_size: int) -> None:
        self._mapped = devices.map(function)
        self._devices = devices
        self._batch_size = -(-batch_size // len(devices)) * len(devices)

    def __call__(self, params: Any, *arrays: np.ndarray) -> Any:
        """Returns the results as host arrays, with exactly one row per example."""
        count, devices = len(arrays[0]), self._devices
        params = devices.replicate(params)
        results: list[Any] = []
        for start in range(0, count, self._batch_size):
            rows = np.minimum(np.arange(start, start + self._batch_size), count - 1)
            batch = devices.scatter([array[rows.reshape(len(devices), -1)] for array in arrays])
            results.append(self._mapped(params, *batch))
            if len(results) > 1:  # One batch stays in flight.
                results[-2] = jax.device_get(results[-2])

        def join(*pieces: Any) -> np.ndarray:
            joined = np.concatenate(pieces)
            return joined.reshape(-1, *joined.shape[2:])[:count]

        return jax.tree.map(join, *results)
