"""Refuses signals that are too long to train on."""

import contextlib
from pathlib import Path

import jax
import psutil

from scae_jax import InputError
from scae_jax.data._preparation import Preparation

# What a step of em_signals.py needs for each sample of a signal, by XLA's count and a quarter more.
_BYTES_A_SAMPLE, _BYTES_A_VALUE = 1500, 40
_SHORT = 2**13  # For these, no device is woken to be asked.


def check_length(preparation: Preparation, batch_size: int = 4) -> None:
    """A reader knows of no batch, and refuses only what not even a tiny one would hold."""
    _, length, channels = preparation.image_shape
    if preparation.example != "signal" or length <= _SHORT:
        return
    if length > (longest := _memory() / batch_size / (_BYTES_A_SAMPLE + _BYTES_A_VALUE * channels)):
        raise InputError(
            f"Signals of {length:,} samples are too long: a batch of {batch_size} fits in memory "
            f"up to about {longest:,.0f}. Cut them into windows of a few thousand samples, and "
            "name each one's recording in an array or column `recording`."
        )


def _memory() -> int:
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return int(limit * jax.device_count())
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    with contextlib.suppress(OSError, ValueError):  # It is in no container, or that has no limit.
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if psutil.LINUX and (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        # Threads and the compiler set aside far more addresses than they use.
        limits.append((most - process.memory_info().vms) // 3)
    return int(min(limits) * jax.process_count())
