"""Compiles a traced kernel for this processor and registers it with XLA."""

import ctypes
import hashlib
import importlib.resources
import threading
from typing import Any

import jax

_engines: dict[str, Any] = {}  # They own the machine code, which XLA may call at any time.
_lock = threading.Lock()


def register(name: str, kernel_ir: str, *, tasks: int, workers: int, buffers: int) -> str:
    """Returns the FFI target that runs `@run_task` of `kernel_ir` for each task."""
    sizes = {"task_count": tasks, "worker_count": workers, "buffer_count": buffers}
    source = "\n".join(
        [
            (importlib.resources.files(__package__) / "handler.ll").read_text(),
            *(f"@{key} = internal constant i64 {size}" for key, size in sizes.items()),
            kernel_ir,
        ]
    )
    # Named by content, so that a cached XLA executable finds the same code in a later process.
    target = f"scae_{name}_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    with _lock:
        if target not in _engines:
            engine = _compile(source)
            handler = ctypes.c_void_p(engine.get_function_address("handler"))
            jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform="cpu")
            _engines[target] = engine
    return target


def _compile(source: str) -> Any:
    from llvmlite import binding as llvm  # Large, and accelerators never need it.

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly(source)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    # Kernels vectorise and unroll explicitly; LLVM doing it again only costs compile time.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
