"""Reads images and labels from .npy and .npz files, without pickles, and in bounded memory."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._custom.arrays import ArrayFormat
from scae_jax.data._custom.collection import Collection, Wanted

_IMAGE_KEYS = ("images", "image", "imgs", "x", "data")
_LABEL_KEYS = ("labels", "label", "y", "targets", "target", "classes")
_PIECE_BYTES = 2**24


def read_arrays(
    path: Path, wanted: Wanted, with_labels: bool, labels_path: Path | None = None
) -> Collection:
    arrays = open_arrays(path)
    if test := _find(arrays, _IMAGE_KEYS, "test") if _find(arrays, _IMAGE_KEYS, "train") else None:
        image_keys = [str(_find(arrays, _IMAGE_KEYS, "train")), test]
        label_keys = [_find(arrays, _LABEL_KEYS, split) for split in ("train", "test")]
    else:
        image_keys, label_keys = _single_set(arrays, path)
    parts = [arrays[key] for key in image_keys]
    array = parts[0] if len(parts) == 1 else _join(parts, path)
    images, rows = ArrayFormat.infer(array, str(path)).convert(array, wanted, str(path))

    labels = None
    if labels_path:
        labels = as_labels(
            next(iter(open_arrays(labels_path).values())), len(array), str(labels_path)
        )
    elif with_labels and all(label_keys):
        pairs = zip(label_keys, parts, strict=True)
        labels = np.concatenate(
            [as_labels(arrays[str(k)], len(x), f"{k} in {path}") for k, x in pairs]
        )
    numbers = np.arange(len(array))
    return Collection.of_rows(images, rows, numbers.astype(str), labels, numbers >= len(parts[0]))


def as_labels(labels: np.ndarray, count: int, name: str) -> np.ndarray:
    """One whole number or text for each image, from a column, a row or one-hot rows."""
    if labels.dtype.kind == "O":
        raise InputError(f"{name} holds Python objects. Save it as labels.astype(str).")
    if labels.ndim == 2 and min(labels.shape) == 1:
        labels = labels.ravel()
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape != (count,):
        raise InputError(f"{name} has the shape {list(labels.shape)}, for {count:,} images.")
    if labels.dtype.kind in "SU":
        return np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    if (
        labels.dtype.kind not in "buif"
        or not (np.isfinite(labels) & (labels == np.rint(labels))).all()
    ):
        raise InputError(f"{name} must hold a whole number or a name for every image.")
    return labels.astype(np.int64)


def _find(arrays: dict[str, np.ndarray], names: Sequence[str], split: str = "") -> str | None:
    """The key that is one of `names`, as in `x`, `X_train` or `train_images`."""
    spellings = {form.strip("_") for n in names for form in (f"{n}_{split}", f"{split}_{n}")}
    return next((key for key in arrays if key.lower() in spellings), None)


def _single_set(arrays: dict[str, np.ndarray], path: Path) -> tuple[list[str], list[str | None]]:
    large = [key for key, x in arrays.items() if math.prod(x.shape[1:]) > 1 or len(arrays) == 1]
    images = _find(arrays, _IMAGE_KEYS) or (large[0] if len(large) == 1 else None)
    if images is None:
        raise InputError(f"{path} holds {list(arrays)}. Name the pictures 'images'.")
    rest = [
        key
        for key, x in arrays.items()
        if key != images and x.shape[:1] == arrays[images].shape[:1]
    ]
    labels = _find(arrays, _LABEL_KEYS) or (rest[0] if len(rest) == 1 else None)
    if labels is None and rest:
        raise InputError(f"{path} holds {rest} beside its images. Name one of them 'labels'.")
    return [images], [labels]


def _join(parts: list[np.ndarray], path: Path) -> np.ndarray:
    train, test = parts
    if train.shape[1:] != test.shape[1:] or train.dtype != test.dtype or not train.ndim:
        raise InputError(f"The training and test images in {path} differ in shape or type.")
    joined = _storage.allocate((len(train) + len(test), *train.shape[1:]), train.dtype)
    joined[: len(train)], joined[len(train) :] = train, test
    return joined


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is truncated, or is not a NumPy file"
        raise InputError(f"Cannot read {path}: {reason}.") from error


def open_arrays(path: Path) -> dict[str, np.ndarray]:
    with _reading(path), path.open("rb") as file:
        if file.peek(2)[:2] != b"PK":
            shape, order, dtype = _header(file, str(path))
            if dtype.hasobject:
                raise InputError(f"{path} holds pickled Python objects. Save numbers or text.")
            return {
                "images": np.memmap(file, dtype, "r", file.tell(), shape, "F" if order else "C")
            }
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return {name[:-4]: _unpack(archive, name, f"{name[:-4]} in {path}") for name in names}


def _header(stream: IO[bytes], name: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    form = np.lib.format
    first = form.read_magic(stream) == (1, 0)
    shape, order, dtype = (form.read_array_header_1_0 if first else form.read_array_header_2_0)(
        stream
    )
    _storage.check_size(shape, dtype, name)
    return shape, order, dtype


def _unpack(archive: zipfile.ZipFile, member: str, name: str) -> np.ndarray:
    with archive.open(member) as stream:
        shape, is_fortran, dtype = _header(stream, name)
        if dtype.hasobject:  # Never unpickled. It is refused later, if it is needed.
            return np.broadcast_to(np.array(None), shape)
        size = math.prod(shape) * dtype.itemsize
        if stream.tell() + size > archive.getinfo(member).file_size:
            raise EOFError
        data = _storage.allocate((size,))
        for start in range(0, size, _PIECE_BYTES):
            count = min(_PIECE_BYTES, size - start)
            data[start : start + count] = np.frombuffer(stream.read(count), np.uint8, count)
        return data.view(dtype).reshape(shape, order="F" if is_fortran else "C")
