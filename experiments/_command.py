"""What every command does before and around its work."""

import argparse
import ctypes
import logging
import os
import platform
import sys
from collections.abc import Callable

from scae_jax import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"python -m {name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def run_command(main: Callable[[list[str]], int | None]) -> None:
    """Calls `main` with the arguments, and turns a user's mistake into one message."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    _keep_freed_memory()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("scae_jax").setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)
    try:
        sys.exit(main(sys.argv[1:]))
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _keep_freed_memory() -> None:
    """XLA's CPU runtime allocates its workspace at every step.

    glibc would return it to the system each time, and the page faults slow the step.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_ARENA_MAX, 1)  # Other arenas map every block above 64 MB regardless.
