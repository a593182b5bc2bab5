"""Tunes glibc's allocator for training on a CPU. Elsewhere it does nothing."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_FEW_CORES = 4


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """XLA allocates its workspace at every step, and fresh pages slow the step by a sixth.

    Call this before any thread starts. Only the main arena keeps blocks that large, so all
    threads must share it, which only pays where there are few of them.
    """
    if (libc := _glibc()) and (os.cpu_count() or 1) <= _FEW_CORES:
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Returns what the compiler left behind, which is hundreds of megabytes."""
    if libc := _glibc():
        libc.malloc_trim(0)
