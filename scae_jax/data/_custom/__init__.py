"""Users' own images: a folder, a CSV that lists files, or NumPy arrays."""

import dataclasses
import logging
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from scae_jax._errors import InputError
from scae_jax._settings import Between, Settings
from scae_jax.data import _storage
from scae_jax.data._custom import array_files, folders, tables
from scae_jax.data._custom.collection import Collection, Wanted, has_background
from scae_jax.data._custom.pictures import read_pictures
from scae_jax.data._dataset import Dataset, Source, Split

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CustomDataConfig(Settings):
    path: str = ""  # If set, it is read instead of a named data set.
    labels: str = ""  # A .npy of labels, for images in another.
    image_size: Annotated[int, Between(0, 256)] = 0  # The side of a square; 0 follows the data.
    channels: Literal[0, 1, 3] = 0  # 0 means colour if any image has some.
    invert: Literal["auto", "yes", "no"] = "no"  # "auto" inverts dark ink on light paper.
    skip_corrupt: bool = False
    test_share: Annotated[float, Between(0, 0.9)] = 0.1  # Of each class, if no test set is given.

    @property
    def wanted(self) -> Wanted:
        size = (self.image_size, self.image_size) if self.image_size else None
        return Wanted(size, self.channels, self.skip_corrupt, "--config.data.skip_corrupt")


def read_collection(path: Path, wanted: Wanted, *, with_labels: bool = True) -> Collection:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_pictures(folders.list_folder(path, with_labels), wanted)
    if suffix in (".npy", ".npz"):
        return array_files.read_arrays(path, wanted, with_labels)
    if suffix in (".csv", ".tsv", ".txt"):
        return read_pictures(tables.list_table(path, with_labels), wanted)
    if folders.is_picture(path.name):
        return read_pictures(folders.Listing([path], [path.name]), wanted)
    raise InputError(f"{path} is not a folder, an image, or a .csv, .npy or .npz file.")


def load_custom(config: CustomDataConfig) -> Dataset:
    path, wanted = Path(config.path).expanduser(), config.wanted
    if config.labels:
        if path.suffix.lower() not in (".npy", ".npz"):
            raise InputError("data.labels goes with arrays. List files and their labels in a CSV.")
        collection = array_files.read_arrays(path, wanted, True, Path(config.labels).expanduser())
    else:
        collection = read_collection(path, wanted)
    return make_dataset(collection, config, path.name)


def make_dataset(collection: Collection, config: CustomDataConfig, name: str) -> Dataset:
    """Inverts the collection in place if need be, numbers its classes, and splits it."""
    inverted = config.invert == "yes"
    if config.invert == "auto" and has_background(collection.images, "light"):
        _log.info("The images are dark on light, so they are inverted; data.invert=no stops this.")
        inverted = True
    if inverted:
        collection.invert()

    names, labels = _number_classes(collection.labels)
    everything = Split(collection.images, labels, {"file": collection.names})
    is_test = collection.is_test
    if is_test is None or is_test.all() or not is_test.any():
        is_test = _hold_out(labels, len(everything), config.test_share)
    train = test = everything
    if is_test.any():
        train, test = everything.take(~is_test), everything.take(is_test)

    height, width, channels = collection.images.shape[1:]
    _log.info(
        f"Read {len(everything):,} images as {height}x{width}x{channels}, "
        + (f"in {len(names)} classes" if names else "without classes")
        + (f"; {len(test):,} are held out to score." if is_test.any() else ".")
    )
    checksum = _storage.sha256(collection.images, is_test, *([] if labels is None else [labels]))
    return Dataset(train, test, len(names), (Source(name, checksum, None),), names, inverted)


def _number_classes(labels: np.ndarray | None) -> tuple[tuple[int | str, ...], np.ndarray | None]:
    if labels is None:
        return (), None
    if labels.dtype.kind == "U" and all(map(_is_plain_integer, np.unique(labels))):
        labels = labels.astype(np.int64)
    names, numbers = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        _log.info("Every image has the label %r, so labels are ignored.", names[0].item())
        return (), None
    return tuple(names.tolist()), numbers.astype(np.int32)


def _is_plain_integer(text: str) -> bool:
    return len(text) < 18 and text.removeprefix("-").isdecimal() and str(int(text)) == text


def _hold_out(labels: np.ndarray | None, count: int, share: float) -> np.ndarray:
    """A fixed share of each class, but never all of it. Without labels there is no score."""
    is_test = np.zeros(count, bool)
    if labels is not None:
        order = np.random.RandomState(0).permutation(count)
        order = order[np.argsort(labels[order], kind="stable")]
        for members in np.split(order, np.cumsum(np.bincount(labels))[:-1]):
            is_test[members[: min(len(members) - 1, int(share * len(members) + 0.5))]] = True
    return is_test
