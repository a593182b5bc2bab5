"""Readers for the standard data sets, and for users' own images."""

import dataclasses
import os
from typing import Any

from scae_jax.data._augmentation import PhotoAugmentation
from scae_jax.data._config import CustomDataConfig
from scae_jax.data._dataset import Dataset, Source, Split, sample_rows
from scae_jax.data._levels import marked
from scae_jax.data._named import is_named, load_named
from scae_jax.data._own import load_own
from scae_jax.data._own.annotations import Annotation, read_annotations
from scae_jax.data._preparation import DEVIATIONS
from scae_jax.data._ranges import BYTES
from scae_jax.data._summary import log_notes

__all__ = [
    "DEVIATIONS",
    "Annotation",
    "Dataset",
    "PhotoAugmentation",
    "Source",
    "Split",
    "load",
    "read_annotations",
    "sample_rows",
]


def load(
    name: Any,
    data_dir: str | os.PathLike[str] | None = None,
    *,
    image_size: int = 0,
    manifest: Any = None,
    **fields: Any,
) -> Dataset:
    """Reads `<data_dir>/<name>`, after downloading any missing files; or the images at a path.

    `name` is "digits" (shipped in the package), "mnist", "fashion_mnist", "two_digits", "svhn",
    "cifar10", "smallnorb" or "tfds:<name>". `data_dir` defaults to $SCAE_DATA_DIR, else the user's
    cache.
    Any other name, and any `Path`, is read as the config field `data.path` is. `fields` are those
    that go with it, such as `label_column`. `image_size` scales such images, or those of a TFDS
    data set, to one square size.
    `manifest` is a file, a data frame or a dict of columns, which says which images at the path are
    read, and as what. One that lists files from the current folder may stand in place of `name`.

    >>> digits = load("digits")
    >>> digits.train.images.shape, digits.num_classes
    ((4000, 28, 28, 1), 10)
    """
    fields = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in fields.items()}
    config = CustomDataConfig().with_fields({"image_size": image_size, **fields})
    if not isinstance(name, str | os.PathLike):
        name, manifest = ".", name
    if isinstance(name, str) and manifest is None and (is_named(name) or _is_misspelt(name)):
        dataset = load_named(name, data_dir, config)
    else:
        dataset = load_own(config.with_fields({"path": os.fspath(name)}), manifest)
    log_notes(dataset.notes)
    prepared = dataset.preparation
    if not prepared or (
        prepared.units == BYTES and not prepared.scaling and prepared.polarity != "inverted"
    ):
        return dataset
    return dataset.map_splits(lambda x: dataclasses.replace(x, images=marked(x.images, prepared)))


def _is_misspelt(name: str) -> bool:
    return not set(name) & set("./\\~") and not os.path.lexists(name)
