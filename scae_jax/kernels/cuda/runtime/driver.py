"""Loads kernels into the CUDA driver."""

import importlib.util
from typing import Any, NamedTuple

import jax

from scae_jax.kernels.cuda.runtime.nvrtc import machine_code

_FIRST_WITH_LIBRARIES = 12_000  # CUDA 12.0.
_loaded: list[bytes] = []  # The driver reads a kernel's code when a device first needs it.


class Addresses(NamedTuple):
    """What launch.ll calls."""

    kernel_address: int = 0
    launch_address: int = 0
    describe_address: int = 0


def architecture() -> int | None:
    """Of this host's GPUs, such as 90; None where a program is only being compiled for one."""
    if jax.default_backend() != "gpu":
        return None
    return int(jax.local_devices()[0].compute_capability.replace(".", ""))


def succeeded(status: Any, *results: Any) -> Any:
    """The first result of a call into NVIDIA's bindings, which return a status before it."""
    if int(status):
        raise RuntimeError(f"A call into CUDA failed with {status.name}.")
    return results[0] if results else None


def load(name: str, source: str, architecture: int) -> Addresses:
    """The kernel belongs to no one device: a launch runs where its stream does."""
    if not importlib.util.find_spec("cuda") or not importlib.util.find_spec("cuda.bindings"):
        raise ImportError(
            "The GPU kernels need NVIDIA's cuda-bindings. Install scae-jax with its cuda or "
            "cuda13 extra, or use the xla implementation."
        )
    from cuda.bindings import driver

    succeeded(*driver.cuInit(0))
    major_version = succeeded(*driver.cuDriverGetVersion()) // 1000
    _loaded.append(code := machine_code(source, architecture, major_version))
    library = succeeded(*driver.cuLibraryLoadData(code, None, None, 0, None, None, 0))
    kernel = succeeded(*driver.cuLibraryGetKernel(library, name.encode()))
    functions = [
        succeeded(*driver.cuGetProcAddress(function, _FIRST_WITH_LIBRARIES, 0))
        for function in (b"cuLaunchKernel", b"cuGetErrorString")
    ]
    return Addresses(int(kernel), *map(int, functions))
