"""The data sets that have a name."""

import os

from scae_jax import InputError
from scae_jax.data._cifar import load_cifar10
from scae_jax.data._config import CustomDataConfig
from scae_jax.data._dataset import Dataset
from scae_jax.data._files import resolve_data_dir
from scae_jax.data._mnist import load_digits, load_idx, load_two_digits
from scae_jax.data._smallnorb import load_smallnorb
from scae_jax.data._svhn import load_svhn

_READERS = {
    "mnist": load_idx,
    "fashion_mnist": load_idx,
    "two_digits": load_two_digits,
    "svhn": load_svhn,
    "cifar10": load_cifar10,
    "smallnorb": load_smallnorb,
}
NAMES = ("digits", *_READERS)
_ALLOWED_FIELDS = ("image_size", "longest_side", "skip_corrupt", "test_share")


def is_named(name: str) -> bool:
    return name in NAMES or name.startswith("tfds:")


def load_named(
    name: str, data_dir: str | os.PathLike[str] | None, config: CustomDataConfig
) -> Dataset:
    root, is_tfds = resolve_data_dir(data_dir), name.startswith("tfds:")
    if not is_named(name):
        raise InputError(
            f"There is no data set {name!r}. Use one of {', '.join(NAMES)}, or tfds:<name>; or "
            "give the path of a file or folder that exists."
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
    return load_digits() if name == "digits" else _READERS[name](name, root / name)
