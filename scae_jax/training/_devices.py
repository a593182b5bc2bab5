"""Maps work over devices. Nothing else knows how arrays are placed."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from scae_jax import InputError
from scae_jax.training import _hosts
from scae_jax.training._progress import bar_of_pass
from scae_jax.training._step import AXIS


def compiler_options(platform: str, **more: Any) -> dict[str, Any]:
    """For XLA on a CPU, less any in $XLA_FLAGS. A short run there is mostly compiling."""
    options = {"xla_cpu_parallel_codegen_split_count": 4, **more}
    if jax.__version_info__ < (0, 11):  # Its older code generator is twice as quick.
        options["xla_cpu_use_fusion_emitters"] = False
    if jax.__version_info__ < (0, 13):  # A sum that YNNPACK takes stores all its terms first.
        kinds = (f"LIBRARY_FUSION_TYPE_INDIVIDUAL_{x}" for x in ("DOT", "CONVOLUTION"))
        options["xla_cpu_experimental_ynn_fusion_type"] = ",".join(kinds)
    own = os.environ.get("XLA_FLAGS", "")
    return {k: x for k, x in options.items() if platform == "cpu" and k not in own}


class Devices:
    """The devices of all hosts. A mapped array has one slice for each."""

    axis_name = AXIS  # For collectives, in a function that `map` runs.

    def __init__(self, devices: Sequence[Any] | None = None) -> None:
        self._devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        hosts = [device.process_index for device in self._devices]
        self.hosts = len(set(hosts))
        first = sum(host < jax.process_index() for host in hosts)
        self.share = slice(first, first + hosts.count(jax.process_index()))  # This host's.
        mesh = jax.sharding.Mesh(np.array(self._devices), (AXIS,))
        self._split = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(AXIS))

    def __len__(self) -> int:
        return len(self._devices)

    @property
    def platform(self) -> str:
        return str(self._devices[0].platform)

    @property
    def kinds(self) -> list[str]:
        return [device.device_kind for device in self._devices]

    def local(self) -> "Devices":
        """This host's, as if there were no others."""
        return Devices(self._devices[self.share])

    def local_batch_size(self, batch_size: int) -> int:
        below, rest = divmod(batch_size, len(self))
        if rest:
            options = " or ".join(str(n * len(self)) for n in (below, below + 1) if n)
            raise InputError(
                f"batch_size {batch_size} does not divide among {len(self)} devices. Use {options}."
            )
        return below

    def map(
        self, function: Callable[..., Any], donated: tuple[int, ...] = (), **options: Any
    ) -> Any:
        """As `jax.pmap`, whose cache would never let go of a task and its data."""

        def on_one_device(*slices: Any) -> Any:
            result = function(*jax.tree.map(lambda x: x[0], slices))
            return jax.tree.map(lambda x: jnp.expand_dims(x, 0), result)

        split = self._split
        mapped = jax.shard_map(
            on_one_device, mesh=split.mesh, in_specs=split.spec, out_specs=split.spec
        )
        return jax.jit(
            mapped,
            in_shardings=split,
            out_shardings=split,
            donate_argnums=donated,
            compiler_options=compiler_options(self.platform, **options),
        )

    def jit(self, function: Callable[..., Any], **settings: Any) -> Any:
        """For one device. `settings` are constant keyword arguments."""
        options = compiler_options(self.platform)
        return jax.jit(functools.partial(function, **settings), compiler_options=options)

    def abstract(self, shapes: Any) -> Any:
        """Of mapped arrays whose slices have these shapes."""

        def whole(x: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((len(self), *x.shape), x.dtype, sharding=self._split)

        return jax.tree.map(whole, shapes)

    def scatter(self, tree: Any) -> Any:
        """Gives each of this host's devices its slice of the first axis."""
        return jax.make_array_from_process_local_data(self._split, tree)

    def replicate(self, tree: Any) -> Any:
        def copies(leaf: Any) -> jax.Array:
            one = np.asarray(leaf)[None]
            shape = (len(self), *one.shape[1:])
            # A copy each, since a CPU device may adopt host memory that a donation then overwrites.
            return jax.make_array_from_callback(shape, self._split, lambda _: one.copy())

        return jax.tree.map(copies, tree)

    def own(self, tree: Any) -> Any:
        """A host copy of this host's slices."""
        return jax.tree.map(lambda x: np.concatenate([s.data for s in x.addressable_shards]), tree)

    def agreed(self, tree: Any) -> Any:
        """One host's arrays on all of them, since hosts may round differently."""
        return _hosts.from_lead(tree) if self.hosts > 1 else tree

    def first(self, tree: Any) -> Any:
        """A host copy of the first device's slice."""
        return jax.tree.map(lambda x: np.array(x.addressable_data(0)).reshape(x.shape[1:]), tree)


class ExampleMap:
    """Applies `function(params, *arrays)` to any number of examples, with one compilation."""

    def __init__(self, function: Callable[..., Any], devices: Devices, batch_size: int) -> None:
        self._mapped, self._devices = devices.map(function), devices
        self._batch_size = -(-batch_size // len(devices)) * len(devices)

    def compile_for(self, params: Any, *arrays: Any) -> Any:
        """Ahead of a call with these shapes and types. Returns zeros in the form of `once`."""
        size = self._batch_size // len(self._devices)
        batch = jax.tree.map(lambda x: jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype), arrays)
        lowered = self._mapped.lower(*self._devices.abstract((params, *batch)))
        lowered.compile()
        return jax.tree.map(lambda x: np.zeros(x.shape[1:], x.dtype), lowered.out_info)

    def once(self, params: Any, *arrays: Any) -> Any:
        """All that one device gives for a batch, whether or not it has a row for each example."""
        return self._devices.first(self._batch(self._devices.replicate(params), arrays, 0))

    def _batch(self, params: Any, arrays: Any, start: int) -> Any:
        devices, last = self._devices, len(arrays[0]) - 1
        rows = np.minimum(np.arange(start, start + self._batch_size), last)
        rows = rows.reshape(len(devices), -1)[devices.share]
        return self._mapped(params, *devices.scatter(jax.tree.map(lambda x: x[rows], arrays)))

    def __call__(self, params: Any, *arrays: Any, keep: Callable[[Any], Any] = lambda x: x) -> Any:
        """Returns what `keep` picks of the results, as host arrays with one row per example."""
        count, devices = len(arrays[0]), self._devices
        params = devices.replicate(params)
        results: list[Any] = []
        with bar_of_pass(count) as bar:
            for start in range(0, count, self._batch_size):
                results.append(keep(self._batch(params, arrays, start)))
                if len(results) > 1:  # One batch stays in flight.
                    results[-2] = devices.own(results[-2])
                    bar.update(self._batch_size)
            results[-1] = devices.own(results[-1])

        stacked = jax.tree.map(lambda *batches: np.stack(batches), *results)
        if devices.hosts > 1:
            stacked = jax.tree.map(lambda x: np.concatenate(x, axis=1), _hosts.gather(stacked))
        return jax.tree.map(
            lambda x: x.reshape(math.prod(x.shape[:3]), *x.shape[3:])[:count], stacked
        )
