"""Runs a function, or Python, in a process of its own."""

import concurrent.futures
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from scae_jax import InputError

CHECKOUT = Path(__file__).parent.parent


def in_a_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """The caller then opens no device, which serves one process at a time, and outlives a crash."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def peak_host_bytes() -> int:
    import resource  # Windows has none, and runs the other benchmarks.

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def timed_python(
    arguments: Sequence[object], caches: Path, checkout: Path = CHECKOUT
) -> tuple[float, str]:
    """The seconds of a whole process that uses this checkout and these caches, and its output."""
    own = {"PYTHONPATH": checkout, "JAX_COMPILATION_CACHE_DIR": caches / "compiled"}
    own |= {f"SCAE_{kind}_CACHE_DIR": caches / kind for kind in ("KERNEL", "BASELINE")}
    own["XDG_CACHE_HOME"] = caches
    environment = os.environ | {name: str(path) for name, path in own.items()}
    command, start = [sys.executable, "-P", *map(str, arguments)], time.perf_counter()
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise InputError(f"A timed process failed:\n{ended.stderr[-2000:]}")
    return time.perf_counter() - start, ended.stdout
