"""Keeps compiled kernels and the scores of baselines between processes."""

import atexit
import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from scae_jax._files.atomic import write_bytes


def cached(kind: str, name: str, build: Callable[[], bytes]) -> Path:
    """The file of that name, which must spell out everything that its contents depend on."""
    folder = os.environ.get(f"SCAE_{kind.upper()}_CACHE_DIR")
    path = Path(folder or platformdirs.user_cache_path("scae-jax") / f"{kind}s").absolute() / name
    if os.access(path, os.R_OK):
        return path
    contents = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, contents)
    except OSError:  # A home folder may be read-only or full.
        (path := _folder_of_this_process() / name).write_bytes(contents)
    return path


@functools.cache
def _folder_of_this_process() -> Path:
    folder = tempfile.mkdtemp(prefix="scae-jax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
