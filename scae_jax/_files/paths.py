"""Paths on a disk or in a `gs://` bucket, and the few things that differ between the two."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from scae_jax import InputError


def locate(name: str | os.PathLike[str]) -> Path:
    """The path that a user named. In a bucket it is an `epath.Path`, which has `Path`'s methods."""
    text = os.fspath(name)
    if re.match(r"gs:[/\\](?!/)", text):
        raise InputError(
            f"{text} lacks a slash, which pathlib drops. Give gs://BUCKET/... as text."
        )
    if not re.match(r"\w\w+://", text):
        return Path(text).expanduser()
    if not re.match(r"gs://[^/]", text):
        raise InputError(f"Cannot use {text}. Name a path on this machine, or gs://BUCKET/...")

    from scae_jax._files.bucket_path import BucketPath  # Late, so that --help answers at once.

    path = cast(Path, BucketPath(text))
    with explaining_bucket(path):
        path.exists()  # Missing credentials show here.
    return path


def in_bucket(path: Path) -> bool:
    return str(path).startswith("gs://")


def followed(path: Path) -> Path:
    """Where symbolic links lead, even if nothing is there yet."""
    return path if in_bucket(path) else Path(os.path.realpath(path))


@contextlib.contextmanager
def explaining_bucket(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Those of a cloud's client have no common type.
        if isinstance(error, InputError) or not in_bucket(path):
            raise
        raise InputError(
            f"Cannot use {path} ({type(error).__name__}: {error}). Check that the bucket exists, "
            "and that this machine's Google Cloud credentials reach it."
        ) from error


def make_folder(path: Path) -> None:
    if not in_bucket(path):  # A bucket has only files, whose names hold slashes.
        path.mkdir(parents=True, exist_ok=True)


def children(folder: Path) -> list[Path]:
    """Nothing, if there is no such folder."""
    with explaining_bucket(folder):
        # A folder made in the cloud's console lists itself.
        return sorted(set(folder.iterdir()) - {folder}) if folder.is_dir() else []


def files_under(folder: Path) -> Iterator[Path]:
    for path in children(folder):
        yield from files_under(path) if path.is_dir() else [path]


def copy_files(source: Path, target: Path) -> None:
    """Copies a file, or what is under a folder, into or out of a bucket."""
    for path in [source] if source.is_file() else files_under(source):
        copy = target.joinpath(*path.parts[len(source.parts) :])
        make_folder(copy.parent)
        with explaining_bucket(path):
            contents = path.read_bytes()
        with explaining_bucket(copy):
            copy.write_bytes(contents)


@contextlib.contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """A file or folder itself, or a temporary copy if it is in a bucket."""
    if not in_bucket(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy_files(path, Path(folder, path.name))
        yield Path(folder, path.name)
