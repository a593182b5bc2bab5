"""The one rule for every command's outputs: each replaces only an earlier output of its kind."""

import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Literal

from scae_jax import InputError
from scae_jax._files.paths import in_bucket

Kind = Literal[
    "model", "ONNX model", "predictions", "details", "objects", "map", "figure", "demo", "results"
]
_START = 1000  # Bytes, in which each kind of file says what it is.


def check_can_replace(path: Path, replaces: Kind | bytes) -> None:
    """`replaces` is a kind of output; or, for a file that people edit, all that it may hold."""
    if not path.exists() or not (in_bucket(path) or path.is_file()):  # Such as /dev/stdout.
        return
    with path.open("rb") as file:
        if not file.read(1):
            return
        file.seek(0)
        if isinstance(replaces, bytes):
            is_ours, what = file.read(len(replaces) + 1) == replaces, "what this command wrote"
        else:
            what, holds = _KINDS[replaces]
            is_ours, what = holds(file), f"{what} that scae-jax wrote"
    if not is_ours:
        raise InputError(
            f"{path} is there already, and is not {what}. Move it, or write elsewhere."
        )


def _begins(pattern: bytes) -> Callable[[IO[bytes]], bool]:
    return lambda file: bool(re.match(pattern, file.read(_START), re.DOTALL))


def _has_array(name: str) -> Callable[[IO[bytes]], bool]:
    return lambda x: zipfile.is_zipfile(x) and f"{name}.npy" in zipfile.ZipFile(x).namelist()


def _holds_results(file: IO[bytes]) -> bool:
    """Of a sweep, an experiment or a benchmark. A run's own files have none of these keys."""
    if not re.match(rb'\{\s*"format_version"', start := file.read(_START)):
        return False
    try:
        return bool({"runs", "rows", "seconds"} & json.loads(start + file.read()).keys())
    except ValueError:
        return False


_KINDS: dict[Kind, tuple[str, Callable[[IO[bytes]], bool]]] = {
    "model": ("a model", _has_array("about")),
    "ONNX model": ("an ONNX model", _begins(rb"\x08.\x12\x08scae-jax")),  # Its producer's name.
    "predictions": (
        "a table of predictions",
        _begins(rb"file,prediction,confidence(,count,|\r?\n)"),
    ),
    "objects": ("a list of objects", _begins(rb"file,cluster,score,angle,|.{26}scae-jax objects")),
    "details": ("a file of details", _has_array("presences")),
    "map": ("a map", _begins(rb"\x89PNG.*tEXtscae-jax map\x00")),
    "figure": ("a figure", _begins(rb"\x89PNG.*tEXtSoftware\x00scae-jax")),
    "demo": ("a demo's page", _begins(rb"<!doctype html>.*<title>Digits, without labels</title>")),
    "results": ("a file of results", _holds_results),
}
