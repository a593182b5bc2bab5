"""How much memory training has."""

import contextlib
from pathlib import Path

import jax
import psutil

_LIMIT_OF_A_CONTAINER = Path("/sys/fs/cgroup/memory.max")


def room_for(batch_size: int) -> float:
    """The bytes for each example of a batch."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return float(limit * jax.device_count() / batch_size)
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    with contextlib.suppress(OSError, ValueError):  # There is none.
        limits.append(int(_LIMIT_OF_A_CONTAINER.read_text()))
    if psutil.LINUX and (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        # Threads and the compiler set aside far more addresses than they use.
        limits.append((most - process.memory_info().vms) // 3)
    return float(min(limits) * jax.process_count() / batch_size)
