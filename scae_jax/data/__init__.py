"""Readers for the standard data sets, and for users' own images."""

import os
from typing import Any

from scae_jax.data._custom import CustomDataConfig, load_custom
from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._named import is_named, load_named
from scae_jax.data._summary import log_notes

__all__ = ["Dataset", "Split", "load"]


def load(
    name: str | os.PathLike[str],
    data_dir: str | os.PathLike[str] | None = None,
    *,
    image_size: int = 0,
    **fields: Any,
) -> Dataset:
    """Reads `<data_dir>/<name>`, after downloading any missing files; or the images at a path.

    `name` is "digits" (shipped in the package), "mnist", "fashion_mnist", "two_digits", "svhn",
    "cifar10", "smallnorb" or "tfds:<name>". `data_dir` defaults to $SCAE_DATA_DIR, else the user's
    cache.
    Any other name, and any `Path`, is read as the config field `data.path` is. `fields` are those
    that go with it, such as `label_column`. `image_size` scales such images, or those of a TFDS
    data set, to one square size.

    >>> digits = load("digits")
    >>> digits.train.images.shape, digits.num_classes
    ((4000, 28, 28, 1), 10)
    """
    fields = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in fields.items()}
    config = CustomDataConfig().with_fields({"image_size": image_size, **fields})
    if isinstance(name, str) and (is_named(name) or _is_misspelt(name)):
        dataset = load_named(name, data_dir, config)
        log_notes(dataset.notes)
        return dataset
    return load_custom(config.with_fields({"path": os.fspath(name)}))


def _is_misspelt(name: str) -> bool:
    return not set(name) & set("./\\~") and not os.path.lexists(name)
