"""Makes a kernel a JAX operation."""

import dataclasses
import functools
import operator
import os
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from scae_jax.ops._native import runtime
from scae_jax.ops._native.language import Array, Value, record_function

Refs = types.SimpleNamespace
Spec = jax.ShapeDtypeStruct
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


def sum_over_tasks(partial: jax.Array) -> jax.Array:
    """Plain additions: XLA's threaded reduction would hold a thread while the next kernel runs."""
    return functools.reduce(operator.add, jax.numpy.unstack(partial))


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
    scratch: Mapping[str, Spec] | None = None,
    **options: Any,
) -> dict[str, jax.Array]:
    """Runs `kernel(task, refs, **options)` for every task, in parallel.

    `refs` has an `Array` for each input, output and scratch name. Outputs and scratch start
    uninitialised; each thread has its own scratch. Options are static and hashable.
    """
    scratch = scratch or {}
    launch = _Launch(
        kernel=kernel,
        options=tuple(options.items()),
        tasks=tasks,
        workers=max(1, min(tasks, usable_cores())),
        names=(*inputs, *outputs, *scratch),
        outputs=tuple(outputs.values()),
        scratch=tuple(scratch.values()),
    )
    results = _kernel_p.bind(*inputs.values(), launch=launch)
    return dict(zip(outputs, results, strict=False))


def _result_types(*_: Any, launch: _Launch) -> list[jax.core.ShapedArray]:
    return [jax.core.ShapedArray(spec.shape, spec.dtype) for spec in launch.outputs] + [
        jax.core.ShapedArray((launch.workers, *spec.shape), spec.dtype) for spec in launch.scratch
    ]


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
        record_function(f"internal void @kernel({parameters}) noinline", trace),
        "define internal void @run_task(i64 %task, i64 %worker, ptr %buffers) {",
        *(f"%at{i} = getelementptr ptr, ptr %buffers, i64 {i}" for i in indices),
        *(f"%b{i} = load ptr, ptr %at{i}" for i in indices),
        f"call void @kernel({parameters})",
        "ret void\n}",
    ]
    return runtime.register(
        launch.kernel.__name__.strip("_"),
        "\n".join(lines),
        tasks=launch.tasks,
        workers=launch.workers,
        buffers=len(buffers),
    )


def _lower_for_cpu(context: Any, *operands: Any, launch: _Launch) -> Any:
    buffers = tuple(Spec(x.shape, x.dtype) for x in (*context.avals_in, *context.avals_out))
    return jax.ffi.ffi_lowering(_target(launch, buffers))(context, *operands)


def _refuse_other_platforms(*_: Any, launch: _Launch) -> Any:
    raise ValueError("implementation='cpu' runs only on CPUs. Use None or 'xla' on this device.")


@functools.partial(jax.jit, static_argnames="launch")
def _run_compiled(*operands: jax.Array, launch: _Launch) -> Sequence[jax.Array]:
    results: Sequence[jax.Array] = _kernel_p.bind(*operands, launch=launch)
    return results


def _evaluate(*operands: jax.Array, launch: _Launch) -> Sequence[jax.Array]:
    with jax.disable_jit(False):
        results: Sequence[jax.Array] = _run_compiled(*operands, launch=launch)
    return results


def _map_one_by_one(operands: Any, axes: Any, *, launch: _Launch) -> tuple[Any, list[int]]:
    mapped = {i: jax.numpy.moveaxis(operands[i], a, 0) for i, a in enumerate(axes) if a is not None}

    def call(slices: dict[int, jax.Array]) -> Any:
        return _kernel_p.bind(*(slices.get(i, x) for i, x in enumerate(operands)), launch=launch)

    results = jax.lax.map(call, mapped)
    return results, [0] * len(results)


_kernel_p = Primitive("scae_cpu_kernel")
_kernel_p.multiple_results = True
_kernel_p.def_impl(_evaluate)
_kernel_p.def_abstract_eval(_result_types)
batching.primitive_batchers[_kernel_p] = _map_one_by_one
mlir.register_lowering(_kernel_p, _refuse_other_platforms)
mlir.register_lowering(_kernel_p, _lower_for_cpu, platform="cpu")
