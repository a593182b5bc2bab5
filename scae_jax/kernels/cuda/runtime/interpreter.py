"""Builds CUDA source for the CPU, against the stand-in driver of interpreter.cc."""

import ctypes
import functools
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import jax

from scae_jax._files.cache import cached
from scae_jax.kernels.cpu.native import header, runtime
from scae_jax.kernels.cuda.runtime.driver import Addresses

_OPTIONS = ["-std=c++17", "-O2", "-shared", "-fPIC", "-w", "-fno-strict-aliasing"]
_OPTIONS += ["-U_FORTIFY_SOURCE", "-D_XOPEN_SOURCE=600", "-D_DARWIN_C_SOURCE"]  # For the fibres.
_OPTIONS += ["-undefined", "dynamic_lookup"] * (platform.system() == "Darwin")


def compiler() -> str | None:
    return shutil.which(os.environ.get("CXX", "c++"))


def load(name: str, source: str) -> Addresses:
    driver = _driver()
    start = f'extern "C" void start(const Refs* refs) {{ {name}(*refs); }}'
    library = _build("\n".join([runtime.read(__package__, "interpreted.h"), source, start]))
    return Addresses(*map(_address, (library.start, driver.launch, driver.describe)))


def entry_source() -> str:
    """Defines @interpret, which XLA calls in place of the handler."""
    return f"""define ptr @interpret(ptr %frame) {{
      %with_stream = inttoptr i64 {_address(_driver().with_stream)} to ptr
      %error = call ptr %with_stream(ptr %frame, ptr @handler)
      ret ptr %error
    }}"""


@functools.cache
def _driver() -> ctypes.CDLL:
    return _build(runtime.read(__package__, "interpreter.cc"), ctypes.RTLD_GLOBAL)


@functools.cache
def _options() -> list[str]:
    from llvmlite import binding as llvm

    has_fma = llvm.get_host_cpu_features().get("fma")  # Without it, fmaf is a slow function.
    return [str(compiler()), *_OPTIONS, *["-mfma"] * bool(has_fma)]


def _build(source: str, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    def build() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "kernel.so")
            command = [*_options(), f"-I{jax.ffi.include_dir()}", "-xc++", "-", "-o", str(output)]
            done = subprocess.run(command, input=source, text=True, capture_output=True)
            if done.returncode:
                raise RuntimeError(f"{compiler()} could not compile a kernel:\n{done.stderr}")
            return output.read_bytes()

    key = runtime.digest(source, _options(), platform.platform(), header.minor_version())
    return ctypes.CDLL(str(cached("kernel", f"{key}.so", build)), mode)


def _address(function: object) -> int:
    return int(ctypes.cast(function, ctypes.c_void_p).value or 0)  # type: ignore[arg-type]
