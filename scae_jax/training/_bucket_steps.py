"""Checkpoints in a bucket, which Orbax writes through a copy on this machine's disk."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scae_jax._files.paths import children, copy_files, files_under
from scae_jax.training import _orbax

UNFINISHED = ".unfinished"  # A bucket cannot rename, so this file hides a step while it changes.


def save(folder: Path, step: int, arrays: dict[str, Any], earlier: list[int]) -> None:
    for path in children(folder):
        if path.suffix == UNFINISHED and path.stem.isdecimal():  # Left by a kill.
            remove(folder, int(path.stem))
    with tempfile.TemporaryDirectory() as staging:
        _orbax.save(Path(staging), step, arrays)
        with _hidden(folder, step) as target:
            copy_files(Path(staging) / str(step), target)
    for old in [*earlier, step][: -_orbax.KEPT]:
        remove(folder, old)


def remove(folder: Path, step: int) -> None:
    with _hidden(folder, step) as target:
        for path in files_under(target):
            path.unlink()


@contextlib.contextmanager
def _hidden(folder: Path, step: int) -> Iterator[Path]:
    marker = folder / f"{step}{UNFINISHED}"
    marker.write_bytes(b"")
    yield folder / str(step)
    marker.unlink()
