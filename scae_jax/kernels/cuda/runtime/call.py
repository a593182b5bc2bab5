"""Makes a CUDA kernel a JAX operation."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.interpreters import mlir
from jax.typing import ArrayLike

from scae_jax.kernels.cpu.native import runtime
from scae_jax.kernels.cpu.native.primitive import kernel_primitive
from scae_jax.kernels.cuda.runtime import driver, interpreter
from scae_jax.kernels.cuda.runtime.program import THREADS, Kernel, Launch, Spec
from scae_jax.kernels.passes import Arrays

Shapes = Mapping[str, Sequence[int]]

# Twice an H100's multiprocessors. Kernels divide their work more finely until they have so many.
ENOUGH_BLOCKS = 264


def divide_up(items: int, group: int) -> int:
    return -(-items // group)


def cuda_call(
    kernel: Kernel,
    blocks: int,
    inputs: Mapping[str, ArrayLike | list[jax.Array]],
    outputs: Shapes,
    *,
    interpret: bool,
    **options: int,
) -> Arrays:
    """Runs so many blocks of `THREADS` threads, and returns float arrays of the `outputs` shapes.

    The kernel's `refs` has an `Array` for each input and output, and a C array of them for a
    list. Outputs start uninitialised. Options become macros, in capitals.
    """
    launch = Launch(
        kernel=kernel,
        options=tuple(options.items()),
        blocks=blocks,
        inputs=tuple((name, len(x) if isinstance(x, list) else None) for name, x in inputs.items()),
        outputs=tuple((name, Spec(tuple(shape), "float32")) for name, shape in outputs.items()),
        interpret=interpret,
    )
    results = cuda_kernel_p.bind(*jax.tree.leaves(list(inputs.values())), launch=launch)
    return dict(zip(outputs, results, strict=True))


@functools.cache
def _target(launch: Launch, buffers: tuple[Spec, ...]) -> str:
    name, source = launch.kernel.name, launch.source(buffers)

    def handler_source() -> str:
        if launch.interpret:
            addresses = interpreter.load(name, source)
        elif architecture := driver.architecture():
            addresses = driver.load(name, source, architecture)
        else:
            addresses = driver.Addresses()
        numbers = {"blocks": launch.blocks, "threads": THREADS, **addresses._asdict()}
        entry = interpreter.entry_source() if launch.interpret else ""
        return runtime.filled(__package__, "launch.ll", **numbers) + entry

    inputs = len(buffers) - len(launch.outputs)
    return runtime.register(
        name,
        (source, launch.blocks, launch.interpret),
        handler_source,
        platform="cpu" if launch.interpret else "CUDA",
        arguments=buffers[:inputs],
        results=buffers[inputs:],
        entry="interpret" if launch.interpret else "handler",
    )


def _result_types(launch: Launch) -> list[Spec]:
    return [spec for _, spec in launch.outputs]


def _interpret_on_host(launch: Launch, *operands: jax.Array) -> Any:
    def run(*arrays: Any) -> Any:
        on_cpu = jax.device_put(arrays, jax.local_devices(backend="cpu")[0])
        return cuda_kernel_p.bind(*on_cpu, launch=launch)

    return jax.pure_callback(run, _result_types(launch), *operands)


def _lower(platform: str, launch: Launch, buffers: tuple[Spec, ...]) -> Any:
    if platform == ("cpu" if launch.interpret else "cuda"):
        return jax.ffi.ffi_lowering(_target(launch, buffers))
    if launch.interpret:
        return mlir.lower_fun(functools.partial(_interpret_on_host, launch))
    raise ValueError(
        "implementation='gpu' runs only on NVIDIA GPUs. Use None or 'xla' on this device, or "
        "'gpu_interpreted' to check the kernels."
    )


cuda_kernel_p = kernel_primitive("scae_cuda_kernel", _result_types, _lower)
