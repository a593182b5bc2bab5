"""Keeps a mistyped output from replacing a user's model or data."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from scae_jax._errors import InputError
from scae_jax._paths import in_bucket


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[IO[bytes]], bool]) -> None:
    """An output may replace only an empty file, or an earlier output of its kind."""
    if not path.exists() or not (in_bucket(path) or path.is_file()):  # Such as /dev/stdout.
        return
    with path.open("rb") as contents:
        is_empty = not contents.read(1)
        contents.seek(0)
        if not (is_empty or is_of_kind(contents)):
            raise InputError(f"{path} is there already, and is not {kind}. Name another file.")


def holds_array(contents: IO[bytes], name: str) -> bool:
    return zipfile.is_zipfile(contents) and f"{name}.npy" in zipfile.ZipFile(contents).namelist()
