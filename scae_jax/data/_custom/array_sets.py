"""Finds the images, labels and splits among the arrays of a .npy or .npz file."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._custom import labels, words
from scae_jax.data._custom.array_files import open_arrays
from scae_jax.data._custom.arrays import in_rows, read_array
from scae_jax.data._custom.collection import Collection, Labels, Wanted
from scae_jax.data._custom.columns import LABEL_HEADINGS, Column, read_columns
from scae_jax.data._custom.config import NONE
from scae_jax.data._custom.decoding import is_picture
from scae_jax.data._custom.words import TEST, TRAIN, VALIDATION, some

_IMAGE_KEYS = words.PICTURES | {"x", "data", "inputs", "pixels", ""}
_INDEX_KEYS = words.vocabulary("idx idxs ind inds index indices indexes rows")


@dataclasses.dataclass(frozen=True)
class _Part:
    """The arrays of one split."""

    keys: dict[str, str]  # By what each is called besides its split: "x" for `X_train`.
    images: str


def read_arrays(path: Path, wanted: Wanted) -> Collection:
    arrays = open_arrays(path)
    parts = _parts(arrays, wanted, path)
    outside = _outside_labels(wanted)
    pieces, found, used = {}, {}, set()
    for split, part in parts.items():
        array, key = arrays[part.images], _label_key(arrays, part, wanted)
        given = outside if key is None else arrays[key]
        counted = len(parts) > 1 or (given is not None and given.shape[:1] == array.shape[:1])
        pieces[split] = in_rows(array, wanted, str(path), counted=counted)
        if key is not None and wanted.with_labels:
            found[split] = as_labels(arrays[key], len(pieces[split]), f"{key} in {path}")
        used |= {part.images, key}
    array = join(list(pieces.values()), path)
    names = list(map(str, range(len(array))))
    splits = [split for split, piece in pieces.items() for _ in range(len(piece))]

    known: Labels | None = None
    if outside is not None:
        known = as_labels(outside, len(array), wanted.config.labels)
    elif found:
        known = [own for s, x in pieces.items() for own in found.get(s, [()] * len(x))]
    if known and all(len(own) < 2 for own in known):  # A name may list several, as a cell does.
        known = labels.from_cells(["".join(own) for own in known], "", wanted)
    if len(parts) == 1 and (indices := _split_indices(arrays, used)):
        splits, used = _indexed_splits(arrays, indices, len(array), path), used | set(indices)
    columns = []
    for name in dict.fromkeys(name for part in parts.values() for name in part.keys):
        keys = {split: part.keys.get(name) for split, part in parts.items()}
        cells = {
            split: _cells(arrays[key])
            for split, key in keys.items()
            if key and key not in used and _is_column(arrays[key], len(pieces[split]))
        }
        if TRAIN in cells:
            joined = [c for s, x in pieces.items() for c in cells.get(s, [""] * len(x))]
            columns.append(Column(name if len(parts) > 1 else str(keys[TRAIN]), None, joined))
            used |= {keys[split] for split in cells}
    if unused := [key for key in arrays if key not in used]:
        wanted.warn(f"These arrays in {path} are not used: {some(unused, 10)}.")
    rows = read_columns(names, columns, wanted, str(path), known)
    if len(set(splits)) > 1:
        rows = dataclasses.replace(rows, splits=splits)
    return read_array(array, rows, wanted, str(path))


def as_labels(array: np.ndarray, count: int, name: str) -> Labels:
    """From a column or a row of whole numbers or names, or from rows of marks."""
    if array.dtype.kind == "O":
        raise InputError(f"{name} holds Python objects. Save it as labels.astype(str).")
    if _is_marks(array) and len(array) == count:
        return labels.from_indicators(array == 1, list(map(str, range(array.shape[1]))))
    if not _is_column(array, count):
        raise InputError(f"{name} has the shape {list(array.shape)}, for {count:,} images.")
    if array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.rint(array))).all():
        raise InputError(
            f"{name} must hold a whole number or a name for every image. If it holds no classes, "
            f"set data.label_column={NONE}."
        )
    return labels.one_spelling([(cell,) for cell in _cells(array)])


def join(pieces: list[np.ndarray], path: Path) -> np.ndarray:
    if len(pieces) == 1:
        return pieces[0]
    if len({(piece.shape[1:], piece.dtype) for piece in pieces}) > 1:
        raise InputError(f"The training and held-out images in {path} differ in shape or type.")
    ends = np.cumsum([len(piece) for piece in pieces]).tolist()
    joined = _storage.allocate((ends[-1], *pieces[0].shape[1:]), pieces[0].dtype)
    for piece, end in zip(pieces, ends, strict=True):
        joined[end - len(piece) : end] = piece
    return joined


def _parts(arrays: dict[str, np.ndarray], wanted: Wanted, path: Path) -> dict[str, _Part]:
    splits, name = words.splits_of(arrays), wanted.config.image_column
    if name in arrays and name not in splits:
        return {TRAIN: _Part({words.plain(key): key for key in arrays}, name)}
    parts: dict[str, _Part] = {}
    for split in (TRAIN, None, VALIDATION, TEST):
        own = [key for key in arrays if splits.get(key) == split]
        keys = {_beside_split(key): key for key in own}
        large = [key for key in own if _may_be_images(arrays[key]) or len(arrays) == 1]
        called = {_beside_split(name)} if name else _IMAGE_KEYS
        images = [key for key in large if _beside_split(key) in called]
        if not images and not name and len(large) == 1 and not (parts and split is None):
            images = [key for key in large if _beside_split(key) not in LABEL_HEADINGS]
        if len(images) > 1 and split:
            raise InputError(
                f"{path} has several sets of {split} images: {some(images)}. Save one, or name it "
                f"with {wanted.field('image_column')}."
            )
        if images and (split or TRAIN) not in parts:
            parts[split or TRAIN] = _Part(keys, images[0])
    if not parts:
        raise InputError(
            f"{path} holds {some(arrays, 10) or 'no arrays'}. Name the pictures 'images', or say "
            f"which they are with {wanted.field('image_column')}."
        )
    if len(parts) > 1:
        return parts
    (part,) = parts.values()  # Its other arrays may be called anything.
    others = {words.plain(key): key for key in arrays if key not in part.keys.values()}
    return {TRAIN: _Part(others | part.keys, part.images)}


def _beside_split(key: str) -> str:
    return "".join(word for word in words.take_split(key)[1] if word not in ("set", "split")) or (
        "" if words.take_split(key)[0] else words.plain(key)
    )


def _may_be_images(array: np.ndarray) -> bool:
    return math.prod(array.shape[1:]) > 1


def _label_key(arrays: dict[str, np.ndarray], part: _Part, wanted: Wanted) -> str | None:
    keys = {name: key for name, key in part.keys.items() if key != part.images}
    if wanted.config.labels or wanted.config.label_column == NONE:
        return None
    if wanted.config.label_column:
        return keys.get(_beside_split(wanted.config.label_column))
    count = arrays[part.images].shape[:1]
    headed = [
        keys[name]
        for name in LABEL_HEADINGS
        if name in keys and arrays[keys[name]].ndim < 3 and not (name == "y" and "x" in keys)
    ]
    headed = [key for key in headed if not _lists_files(arrays[key])]
    fitting = [key for key in headed if count and count[0] in arrays[key].shape]
    marks = [k for k in keys.values() if _is_marks(arrays[k]) and arrays[k].shape[:1] == count]
    # `classes` may as well list their names.
    others = [key for key in headed if _beside_split(key) not in ("classes", "categories")]
    return next(iter(fitting + others + marks * (len(keys) == 1)), None)


def _outside_labels(wanted: Wanted) -> np.ndarray | None:
    if not wanted.config.labels:
        return None
    path = Path(wanted.config.labels).expanduser()
    arrays = open_arrays(path)
    keys = [key for key in arrays if words.plain(key) in LABEL_HEADINGS or len(arrays) == 1]
    if not keys:
        raise InputError(f"{path} holds {some(arrays) or 'no arrays'}. Name one of them 'labels'.")
    return arrays[keys[0]]


def _lists_files(array: np.ndarray) -> bool:
    return array.dtype.kind in "SU" and any(map(is_picture, _cells(array.ravel()[:1])))


def _is_marks(array: np.ndarray) -> bool:
    is_table = array.ndim == 2 and min(array.shape) > 1 and array.dtype.kind in "buif"
    return is_table and bool(((array == 0) | (array == 1)).all())


def _is_column(array: np.ndarray, count: int) -> bool:
    return array.shape in ((count,), (count, 1), (1, count)) and array.dtype.kind in "buifSU"


def _cells(array: np.ndarray) -> list[str]:
    if array.dtype.kind == "S":
        return [cell.decode(errors="replace") for cell in array.ravel().tolist()]
    if array.dtype.kind == "U":  # Damage may leave numbers that are no letters.
        text = np.ascontiguousarray(array.ravel(), array.dtype.newbyteorder("<"))
        cells = text.view(f"V{text.itemsize}").tolist()
        return [cell.decode("utf-32-le", "replace").rstrip("\0") for cell in cells]
    return list(
        map(str, (array.astype(int) if array.dtype.kind == "b" else array).ravel().tolist())
    )


def _split_indices(arrays: dict[str, np.ndarray], used: set[str | None]) -> dict[str, str]:
    """Arrays such as `train_idx` or `test_mask`, with their splits."""
    found = {
        key: split
        for key, split in words.splits_of(arrays).items()
        if key not in used and arrays[key].ndim == 1 and arrays[key].dtype.kind in "biu"
    }
    indices = {k: s for k, s in found.items() if _beside_split(k) in _INDEX_KEYS}
    return found if len(found) > 1 and all(map(_is_selection, found)) else indices


def _is_selection(key: str) -> bool:
    return _beside_split(key) in _INDEX_KEYS | {"mask", "is", ""}


def _indexed_splits(
    arrays: dict[str, np.ndarray], indices: dict[str, str], count: int, path: Path
) -> list[str]:
    splits = np.full(count, "", object)
    for key, split in sorted(indices.items()):
        rows = arrays[key]
        if len(rows) == count and _beside_split(key) not in _INDEX_KEYS and rows.max() < 2:
            rows = np.flatnonzero(rows)
        if rows.dtype.kind == "b" or ((rows < 0) | (rows >= count)).any() or splits[rows].any():
            raise InputError(
                f"{key} in {path} must pick rows from 0 to {count - 1:,} that no other split has."
            )
        splits[rows] = split
    rest = next((split for split in (TRAIN, TEST) if split not in indices.values()), None)
    if rest is None and not splits.all():
        raise InputError(f"Image {list(splits).index('')} of {path} is in none of {some(indices)}.")
    return [split or str(rest) for split in splits]
