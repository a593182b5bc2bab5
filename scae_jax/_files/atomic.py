"""Writes files so that they are whole or as they were."""

import contextlib
import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from scae_jax._files.paths import explaining_bucket, followed, in_bucket


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what it links to, once it is written."""
    if in_bucket(path) or (path.exists() and not path.is_file()):
        # An upload is whole or absent by itself, and a pipe or a device must stay what it is.
        with io.BytesIO() as contents:
            yield contents
            with explaining_bucket(path):
                path.write_bytes(contents.getvalue())
        return

    target = followed(path)
    unfinished = target.with_name(f".{os.getpid()}.unfinished")
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):  # It may be new, or on a disk without permissions.
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()


def write_bytes(path: Path, contents: bytes) -> None:
    with replacing(path) as file:
        file.write(contents)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))  # File names need not be Unicode.
