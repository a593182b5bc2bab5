"""The data sets that have a name."""

import os
from collections.abc import Callable
from pathlib import Path

from scae_jax import InputError
from scae_jax.data._cifar import load_cifar10
from scae_jax.data._config import CustomDataConfig
from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._files import obtain, resolve_data_dir
from scae_jax.data._mnist import load_digits, read_idx, two_digits
from scae_jax.data._smallnorb import NORB_CLASSES, read_smallnorb
from scae_jax.data._svhn import read_svhn

_LOADERS: dict[str, Callable[[Path], Dataset]] = {
    "digits": lambda _: load_digits(),
    "mnist": lambda root: _from_files(root / "mnist", read_idx),
    "fashion_mnist": lambda root: _from_files(root / "fashion_mnist", read_idx),
    "two_digits": lambda root: two_digits(_from_files(root / "mnist", read_idx)),
    "svhn": lambda root: _from_files(root / "svhn", read_svhn),
    "cifar10": lambda root: load_cifar10(root / "cifar10"),
    "smallnorb": lambda root: _from_files(root / "smallnorb", read_smallnorb, NORB_CLASSES),
}
_ALLOWED_FIELDS = ("image_size", "longest_side", "skip_corrupt", "test_share")


def is_named(name: str) -> bool:
    return name in _LOADERS or name.startswith("tfds:")


def load_named(
    name: str, data_dir: str | os.PathLike[str] | None, config: CustomDataConfig
) -> Dataset:
    root, is_tfds = resolve_data_dir(data_dir), name.startswith("tfds:")
    if not is_named(name):
        raise InputError(
            f"There is no data set {name!r}. Use one of {', '.join(_LOADERS)}, or tfds:<name>; "
            "or give the path of a file or folder that exists."
        )
    for field, usual in vars(CustomDataConfig()).items():
        is_allowed = field in _ALLOWED_FIELDS or (is_tfds and field == "value_range")
        if getattr(config, field) not in (usual, "auto") and not is_allowed:
            raise InputError(f"data.{field} goes with data.path, not with {name}.")
    if is_tfds:
        from scae_jax.data._tfds import load_tfds  # Slow to import.

        return load_tfds(name.removeprefix("tfds:"), root, config)
    if config.image_size:
        raise InputError(f"image_size is for TFDS data sets. To pad or crop {name}, set canvas.")
    return _LOADERS[name](root)


def _from_files(folder: Path, read_split: Callable[..., Split], classes: int = 10) -> Dataset:
    """The first half of a set's official files hold its training split, and the rest its test."""
    files = obtain(folder.name, folder)
    train, test = read_split(*files[: len(files) // 2]), read_split(*files[len(files) // 2 :])
    return Dataset(train, test, classes, tuple(file.source for file in files))
