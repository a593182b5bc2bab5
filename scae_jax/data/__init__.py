"""Readers for the standard data sets."""

import os

from scae_jax._errors import InputError
from scae_jax.data._cifar import load_cifar10
from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._digits import load_digits
from scae_jax.data._files import resolve_data_dir
from scae_jax.data._idx import load_idx
from scae_jax.data._smallnorb import load_smallnorb
from scae_jax.data._svhn import load_svhn

__all__ = ["Dataset", "Split", "load"]

_READERS = {
    "mnist": load_idx,
    "fashion_mnist": load_idx,
    "svhn": load_svhn,
    "cifar10": load_cifar10,
    "smallnorb": load_smallnorb,
}


def load(
    name: str, data_dir: str | os.PathLike[str] | None = None, *, image_size: int = 0
) -> Dataset:
    """Reads `<data_dir>/<name>`, after downloading any missing files.

    `name` is "digits" (shipped in the package), "mnist", "fashion_mnist", "svhn", "cifar10",
    "smallnorb" or "tfds:<name>". `data_dir` defaults to $SCAE_DATA_DIR, else the user's cache.
    `image_size` scales the images of a TFDS data set to one square size.
    """
    root = resolve_data_dir(data_dir)
    if name.startswith("tfds:"):
        from scae_jax.data._tfds import load_tfds  # Slow to import.

        return load_tfds(name.removeprefix("tfds:"), root, image_size)
    if image_size:
        raise InputError(f"image_size is for TFDS data sets. To pad or crop {name}, set canvas.")
    if name == "digits":
        return load_digits()
    if name not in _READERS:
        known = ", ".join(["digits", *_READERS])
        raise InputError(f"There is no data set {name!r}. Use one of {known}, or tfds:<name>.")
    return _READERS[name](name, root / name)
