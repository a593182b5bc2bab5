"""Opens .npy, .npz and .mat files, without pickles, and in bounded memory."""

import contextlib
import io
import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import scipy

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._own.names import take_split

ARRAYS = ".npy", ".npz", ".mat"
_PIECE_BYTES = 2**24
_MOST_ITEMS, _LONGEST_HEADER = 2**36, 2**14


def open_arrays(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".mat":
        return _open_matlab(path)
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] == b"PK":
                archive = zipfile.ZipFile(file)
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                return {x[:-4]: _unpack(archive, x, f"{x[:-4]} in {path}") for x in names}
            shape, order, dtype = _header(file, str(path))
            if dtype.hasobject:
                raise InputError(f"{path} holds pickled Python objects. Save numbers or text.")
            return {"images": np.memmap(file, dtype, "r", file.tell(), shape, order)}
    except InputError:
        raise
    except Exception as error:  # NumPy's parser and each decompressor fail in their own ways.
        reason = getattr(error, "strerror", None) or "it is truncated, or is not a NumPy file"
        raise InputError(f"Cannot read {path}: {reason}.") from error


def _open_matlab(path: Path) -> dict[str, np.ndarray]:
    try:
        arrays = scipy.io.loadmat(path, appendmat=False)
    except Exception as error:  # Its parser fails in many ways.
        raise InputError(
            f"Cannot read {path} ({error}). In MATLAB, save it again with the option -v7."
        ) from None
    leaves = dict(_leaves(arrays, ()))
    # A field goes by its own name and any split's, as `train_x` does, unless another has those.
    short = ["_".join([*(x for x in path[:-1] if take_split(x)[0]), path[-1]]) for path in leaves]
    return {
        name if short.count(name) == 1 else "_".join(path): array
        for name, (path, array) in zip(short, leaves.items(), strict=True)
    }


def _leaves(
    fields: Mapping[str, Any], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """The arrays in MATLAB's structs. Cells, and arrays of structs, are stacked if they can be."""
    for name, array in fields.items():
        if not isinstance(array, np.ndarray):
            continue
        if names := array.dtype.names:
            own = {x: array[x].item() if array.size == 1 else array[x] for x in names}
            yield from _leaves(own, (*above, name))
        elif array.dtype.hasobject:
            with contextlib.suppress(ValueError, TypeError):
                yield (*above, name), np.stack([np.squeeze(cell) for cell in array.flat])
        else:
            yield (*above, name), array


def _header(stream: IO[bytes], name: str) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype]:
    # NumPy would set aside as much memory as a damaged header claims for itself.
    form, head = np.lib.format, io.BytesIO(stream.read(_LONGEST_HEADER))
    is_first = form.read_magic(head) == (1, 0)
    read = form.read_array_header_1_0 if is_first else form.read_array_header_2_0
    shape, is_fortran, dtype = read(head)
    stream.seek(head.tell())
    if min(shape, default=0) < 0:
        raise InputError(f"{name} is damaged: its header gives a negative size, {list(shape)}.")
    _storage.check_size(shape, dtype, name)
    if dtype.subdtype or not dtype.itemsize or max(shape, default=0) > _MOST_ITEMS:
        raise ValueError
    return shape, "F" if is_fortran else "C", dtype


def _unpack(archive: zipfile.ZipFile, member: str, name: str) -> np.ndarray:
    with archive.open(member) as stream:
        shape, order, dtype = _header(stream, name)
        if dtype.hasobject:  # Never unpickled. It is refused later, if it is needed.
            return np.broadcast_to(np.array(None), shape)
        size = math.prod(shape) * dtype.itemsize
        if stream.tell() + size > archive.getinfo(member).file_size:
            raise EOFError
        data = _storage.allocate((size,))
        for start in range(0, size, _PIECE_BYTES):
            count = min(_PIECE_BYTES, size - start)
            data[start : start + count] = np.frombuffer(stream.read(count), np.uint8, count)
        return data.view(dtype).reshape(shape, order=order)
