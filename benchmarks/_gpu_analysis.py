"""Compiles one training step for a GPU that is not there, and gives an account of it."""

import collections
import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from benchmarks._gpus import GPUS, Gpu
from benchmarks._hlo import Program, calls_outside_graphs
from benchmarks._kernel_floors import floor as kernel_floor
from benchmarks._kernel_floors import resources_of
from benchmarks._roofline import Roofline
from benchmarks._stand_ins import stand_in
from benchmarks._steps import least_work
from benchmarks._tracing import trace_dispatch
from scae_jax.kernels.cuda.runtime.call import cuda_kernel_p
from scae_jax.runs._tasks import make_task
from scae_jax.tasks import RunConfig
from scae_jax.training import Devices
from scae_jax.training._trainer import abstract_state

_STEPS = 20  # Of a dispatch. What it does once is shared among them.


def analyse(
    case: str,
    config: RunConfig,
    gpu_name: str,
    name: str,
    more_architectures: Sequence[int],
    count: int = 1,
) -> dict[str, Any]:
    gpu = GPUS[gpu_name]
    steps = config.steps_per_dispatch or _STEPS
    config = config.with_fields({"implementation": name, "steps_per_dispatch": steps})
    data, devices = stand_in(config), gpu.described_devices(count)
    task = make_task(config, data, Devices())
    state = abstract_state(task, config)
    traced = trace_dispatch(task, config, Devices(devices))
    with tempfile.TemporaryDirectory() as folder:
        # Older compilers cannot choose among Triton's products without a device.
        options = {"xla_gpu_enable_triton_gemm": jax.__version_info__ >= (0, 11)}
        compiled = traced.lower().compile(options | {"xla_dump_to": folder})
        schedule = next(Path(folder).glob("*.thunk_sequence_after_thunk_passes.txt"), None)
        outside = calls_outside_graphs(schedule.read_text()) if schedule else None

    launches = list(Program(compiled.as_text()).launches())
    moved = sum(launch.moved_bytes * launch.times for launch in launches) / steps
    roofline = Roofline.of(devices[0], config.precision)
    assert roofline is not None
    # Only what a launch moves beyond the chip's own memories is certain to reach the GPU's.
    spilling = sum(max(0, x.moved_bytes - roofline.cache_bytes) * x.times for x in launches)
    plain = make_task(config.with_fields({"implementation": "reference"}), data, Devices())
    floor = roofline.floor_seconds(*least_work(plain, state.params)) / count
    memory = compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    architectures = sorted({gpu.architecture, *more_architectures})
    kernels = list(_kernels(traced.jaxpr, architectures, gpu))
    own = [kernel for kernel in kernels if "floor_seconds" in kernel]
    return {
        "case": case,
        "gpu": gpu_name,
        "implementation": name,
        "jax": jax.__version__,
        "launches": sum(launch.times for launch in launches) / steps,
        "moved_bytes": moved,
        "temporary_bytes": memory.temp_size_in_bytes,
        "all_bytes": held + memory.temp_size_in_bytes,
        "traffic_seconds": moved / gpu.bytes_per_second,
        "bound_seconds": max(floor, spilling / steps / roofline.bytes_per_second),
        "kernels_floor_seconds": sum(x["calls"] * x["floor_seconds"] for x in own),
        "calls_outside_graphs": outside,
        "kernels": kernels,
    }


def _kernels(
    jaxpr: Any, architectures: Sequence[int], gpu: Gpu | None = None
) -> Iterator[dict[str, Any]]:
    """A row for each kernel and architecture. That of `gpu` also has the kernel's floor there."""
    for (launch, buffers), calls in collections.Counter(_cuda_calls(jaxpr)).items():
        source = launch.source(buffers)
        for architecture in architectures:
            resources = resources_of(source, architecture)
            row = {"name": launch.kernel.name, "calls": calls, "blocks": launch.blocks}
            row |= {"architecture": architecture, **dataclasses.asdict(resources)}
            if gpu and architecture == gpu.architecture:
                row |= kernel_floor(source, launch.blocks, resources, gpu)
            yield row


def _cuda_calls(jaxpr: Any) -> Iterator[tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]]:
    for equation in jaxpr.eqns:
        if equation.primitive is cuda_kernel_p:
            arrays = (variable.aval for variable in (*equation.invars, *equation.outvars))
            yield (
                equation.params["launch"],
                tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays),
            )
        for inner in jaxprs_in_params(equation.params):
            yield from _cuda_calls(inner)
