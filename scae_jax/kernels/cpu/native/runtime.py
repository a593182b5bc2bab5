"""Compiles a kernel's handler for this processor and registers it with XLA."""

import ctypes
import functools
import hashlib
import importlib.resources
import string
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax

from scae_jax.kernels.cpu.native import header
from scae_jax.kernels.passes import Spec

_XLA_TYPES = {"float32": "F32", "int32": "S32"}
_TYPE_WIDTH = 32  # Bytes for the name of each.
_engines: dict[str, Any] = {}  # They own the machine code, which XLA may call at any time.
_lock = threading.Lock()


def read(package: str | None, file: str) -> str:
    """A source file that ships in one of our packages."""
    return (importlib.resources.files(str(package)) / file).read_text(encoding="utf-8")


def filled(package: str | None, file: str, **numbers: int) -> str:
    """Such a file, with these numbers in place of their names after dollar signs."""
    return string.Template(read(package, file)).substitute(numbers)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def has_wide_vectors() -> bool:
    """Whether this processor has registers of 16 floats."""
    from llvmlite import binding as llvm

    return bool(llvm.get_host_cpu_features().get("avx512f"))


def register(
    name: str,
    content: object,
    make_source: Callable[[], str],
    *,
    platform: str,
    arguments: Sequence[Spec],
    results: Sequence[Spec],
    entry: str = "handler",
    optimize: bool = False,
) -> str:
    """Registers a handler that takes only such buffers, once, and returns its target's name.

    The source defines the `@execute` of handler.ll, and `content` is all that it depends on.
    """
    signatures = [_signature("argument", arguments), _signature("result", results)]
    # By content, so that a cached XLA executable finds the same code in a later process.
    target = f"scae_{name}_{digest(content, signatures)}"
    with _lock:
        if target not in _engines:
            shared = _handler(name, len(arguments), len(results), capturable=platform == "CUDA")
            engine = _compile("\n".join([shared, *signatures, make_source()]), optimize)
            handler = ctypes.c_void_p(engine.get_function_address(entry))
            jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform=platform)
            _engines[target] = engine
    return target


def _handler(name: str, arguments: int, results: int, *, capturable: bool) -> str:
    """XLA may record a `capturable` handler's work in a CUDA graph."""
    types = {number: kind for kind, number in header.element_types().items()}
    table = [types.get(i, types[0]).ljust(_TYPE_WIDTH, "\0") for i in range(max(types) + 1)]
    numbers = {"minor_version": header.minor_version(), "traits": int(capturable)}
    numbers |= {"argument_count": arguments, "buffer_count": arguments + results}
    numbers |= {"type_count": len(table), "type_width": _TYPE_WIDTH}
    texts = {"name": f"{name}\0", "type_names": "".join(table)}
    tables = (_array(label, "i8", text.encode()) for label, text in texts.items())
    return "\n".join([filled(__package__, "handler.ll", **numbers), *tables])


def _array(name: str, kind: str, values: Sequence[object]) -> str:
    elements = ", ".join(f"{kind} {value}" for value in values)
    return f"@{name} = internal constant [{len(values)} x {kind}] [{elements}]"


def _signature(role: str, buffers: Sequence[Spec]) -> str:
    """As `@gather` reads it."""
    types, numbers = header.element_types(), [len(buffers)]
    for spec in buffers:
        numbers += [types[_XLA_TYPES[spec.dtype.name]], spec.ndim, *spec.shape]
    return _array(f"{role}_signature", "i64", numbers)


def _compile(source: str, optimize: bool) -> Any:
    """Only optimising needs a recent llvmlite."""
    from llvmlite import binding as llvm  # Large, and TPUs never need it.

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly(source)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    if optimize:
        # Kernels vectorise and unroll explicitly; LLVM doing it again only costs compile time.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_unrolling = tuning.loop_interleaving = False
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
