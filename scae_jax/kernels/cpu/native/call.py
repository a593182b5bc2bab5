"""Makes a CPU kernel a JAX operation."""

import dataclasses
import functools
import operator
import os
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from scae_jax.kernels.cpu.native import runtime
from scae_jax.kernels.cpu.native.language import Array, Value, record_function
from scae_jax.kernels.cpu.native.primitive import kernel_primitive
from scae_jax.kernels.passes import Spec

Refs = types.SimpleNamespace
_KINDS = {np.dtype(np.float32): "float", np.dtype(np.int32): "i32"}


def floats(*shape: int) -> Spec:
    return Spec(shape, np.float32)


def integers(*shape: int) -> Spec:
    return Spec(shape, np.int32)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def reduction_tasks(items: int) -> int:
    """How many tasks to use when each keeps its own partial sum over a share of the items.

    Sums belong to tasks, not to threads, so results never depend on scheduling.
    """
    return max(1, min(items, max(8, usable_cores())))


def share(task: Value, tasks: int, items: int) -> tuple[Value, Value]:
    """The start and stop of a task's items."""
    return task * items // tasks, (task + 1) * items // tasks


@dataclasses.dataclass(frozen=True)
class _Launch:
    kernel: Callable[..., None]
    options: tuple[tuple[str, Any], ...]
    tasks: int
    workers: int
    names: tuple[str, ...]
    outputs: tuple[Spec, ...]
    scratch: tuple[Spec, ...]


def kernel_call(
    kernel: Callable[..., None],
    *,
    tasks: int,
    inputs: Mapping[str, jax.typing.ArrayLike],
    outputs: Mapping[str, Spec],
    summed: Collection[str] = (),
    scratch: Mapping[str, Spec] | None = None,
    **options: Any,
) -> dict[str, jax.Array]:
    """Runs `kernel(task, refs, **options)` for every task, in parallel.

    `refs` has an `Array` for each input, output and scratch name. Outputs and scratch start
    uninitialised; each thread has its own scratch. Options are static and hashable. In `refs`, the
    `summed` outputs have a leading axis of tasks, over which they are then added up.
    """
    scratch = scratch or {}
    outputs = {**outputs, **{name: floats(tasks, *outputs[name].shape) for name in summed}}
    launch = _Launch(
        kernel=kernel,
        options=tuple(options.items()),
        tasks=tasks,
        workers=max(1, min(tasks, usable_cores())),
        names=(*inputs, *outputs, *scratch),
        outputs=tuple(outputs.values()),
        scratch=tuple(scratch.values()),
    )
    found = dict(zip(outputs, _kernel_p.bind(*inputs.values(), launch=launch), strict=False))
    # Plain additions: XLA's threaded reduction would hold a thread while the next kernel runs.
    return found | {x: functools.reduce(operator.add, jax.numpy.unstack(found[x])) for x in summed}


def _result_types(launch: _Launch) -> list[Spec]:
    per_worker = [Spec((launch.workers, *spec.shape), spec.dtype) for spec in launch.scratch]
    return [*launch.outputs, *per_worker]


@functools.cache
def _target(launch: _Launch, buffers: Sequence[Spec]) -> str:
    indices = range(len(buffers))

    def trace() -> None:
        arrays = [Array(f"%b{i}", _KINDS[buffers[i].dtype], buffers[i].shape) for i in indices]
        for i in indices[len(buffers) - len(launch.scratch) :]:
            arrays[i] = arrays[i].at(Value("%worker", "i64"))
        refs = Refs(**dict(zip(launch.names, arrays, strict=True)))
        launch.kernel(Value("%task", "i64"), refs, **dict(launch.options))

    parameters = "i64 %task, i64 %worker, " + ", ".join(f"ptr noalias %b{i}" for i in indices)
    lines = [
        runtime.filled(__package__, "threads.ll", tasks=launch.tasks, workers=launch.workers),
        record_function(f"internal void @kernel({parameters}) noinline", trace),
        "define internal void @run_task(i64 %task, i64 %worker, ptr %buffers) {",
        *(f"%at{i} = getelementptr ptr, ptr %buffers, i64 {i}" for i in indices),
        *(f"%b{i} = load ptr, ptr %at{i}" for i in indices),
        f"call void @kernel({parameters})",
        "ret void\n}",
    ]
    source = "\n".join(lines)
    inputs = len(buffers) - len(launch.outputs) - len(launch.scratch)
    return runtime.register(
        launch.kernel.__name__.strip("_"),
        source,
        lambda: source,
        platform="cpu",
        arguments=buffers[:inputs],
        results=buffers[inputs:],
        optimize=True,
    )


def _lower(platform: str, launch: _Launch, buffers: Sequence[Spec]) -> Any:
    if platform != "cpu":
        raise ValueError(
            "implementation='cpu' runs only on CPUs. Use None or 'xla' on this device."
        )
    return jax.ffi.ffi_lowering(_target(launch, buffers))


_kernel_p = kernel_primitive("scae_cpu_kernel", _result_types, _lower)
