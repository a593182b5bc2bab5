"""Runs a function in a process of its own."""

import concurrent.futures
import multiprocessing
import sys
from collections.abc import Callable
from typing import Any


def in_a_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """The caller then opens no device, which serves one process at a time, and outlives a crash."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def peak_host_bytes() -> int:
    import resource  # Windows has none, and runs the other benchmarks.

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
