"""Compiles CUDA source with NVIDIA's run-time compiler, which needs no GPU."""

import contextlib
import ctypes
import functools
import importlib.util
import re
from pathlib import Path
from typing import Any

from scae_jax._files.cache import cached
from scae_jax.kernels.cpu.native.runtime import digest

_OPTIONS = ("--std=c++17", "--ftz=true", "--generate-line-info", "--ptxas-options=-v")
_OLDEST, _NEWEST = 12, 13  # Major versions of CUDA.
_RESIDENT = 4  # Blocks on a multiprocessor: enough warps to hide the time that loads take.


def machine_code(source: str, architecture: int, driver: int = _NEWEST) -> bytes:
    """For a compute capability such as 90, and a driver of that major version of CUDA.

    For a capability that NVRTC is too old for, it is PTX.
    """
    nvrtc, version = _library(driver), (ctypes.c_int(), ctypes.c_int())
    nvrtc.nvrtcVersion(*map(ctypes.byref, version))
    name = f"{digest(source, _OPTIONS, [x.value for x in version])}.sm_{architecture}"
    file = cached("kernel", name, lambda: compile_to_fit(source, architecture, driver)[0])
    return file.read_bytes()


@functools.cache
def _library(driver: int) -> ctypes.CDLL:
    """The newest whose code the driver can load. NVIDIA's bindings would take the newest of all."""
    wheels = getattr(importlib.util.find_spec("nvidia"), "submodule_search_locations", [])
    for major in range(driver, _OLDEST - 1, -1):
        name = f"libnvrtc.so.{major}"
        paths = [path for root in wheels for path in Path(root).glob(f"*/lib/{name}")]
        with contextlib.suppress(OSError):
            # NVRTC opens these by name when it compiles, and 13.0 does not look beside itself.
            for builtins in paths[0].parent.glob("libnvrtc-builtins.so.*") if paths else ():
                ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(paths[0]) if paths else name)
    raise ImportError(
        f"The GPU kernels need an NVRTC that suits a driver for CUDA {driver}. Install scae-jax "
        f"with its {'cuda13' if driver > _OLDEST else 'cuda'} extra, or use the xla implementation."
    )


def compile_to_fit(source: str, architecture: int, driver: int = _NEWEST) -> tuple[bytes, str]:
    """The code and its log. It leaves room for as many blocks as it can without spilling."""
    for resident in range(_RESIDENT, 0, -1):
        code, log = _compile(_library(driver), source, architecture, f"-DRESIDENT={resident}")
        if not any(map(int, re.findall(r"(\d+) bytes spill stores", log))):
            break
    return code, log


def _compile(nvrtc: ctypes.CDLL, source: str, architecture: int, more: str) -> tuple[bytes, str]:
    def call(name: str, *arguments: Any) -> None:
        if status := getattr(nvrtc, f"nvrtc{name}")(*arguments):
            raise RuntimeError(f"nvrtc{name} failed with status {status}.")

    def fetch(what: str) -> bytes:
        call(f"Get{what}Size", program, ctypes.byref(size := ctypes.c_size_t()))
        call(f"Get{what}", program, contents := ctypes.create_string_buffer(size.value))
        return contents.raw

    call("GetNumSupportedArchs", ctypes.byref(count := ctypes.c_int()))
    call("GetSupportedArchs", known := (ctypes.c_int * count.value)())
    if architecture < min(known):
        raise RuntimeError(f"This NVRTC compiles for sm_{min(known)} up, not sm_{architecture}.")
    nearest = max(number for number in known if number <= architecture)
    form, prefix = ("CUBIN", "sm") if nearest == architecture else ("PTX", "compute")
    words = [x.encode() for x in (f"--gpu-architecture={prefix}_{nearest}", *_OPTIONS, more)]
    program = ctypes.c_void_p()
    call("CreateProgram", ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        options = (ctypes.c_char_p * len(words))(*words)
        status = nvrtc.nvrtcCompileProgram(program, len(words), options)
        log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
        if status:
            raise RuntimeError(f"NVRTC could not compile a kernel:\n{log}")
        return fetch(form), log
    finally:
        call("DestroyProgram", ctypes.byref(program))
