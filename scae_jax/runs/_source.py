"""What a task is made from: data in memory, or the folder to read it in."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from scae_jax import InputError
from scae_jax._files.paths import in_bucket
from scae_jax.data import Dataset, Source
from scae_jax.data._lazy import Lazy
from scae_jax.data._own import dataset_of, load_own
from scae_jax.data._preparation import EDITION, Preparation
from scae_jax.data._room import check_length
from scae_jax.runs._record import MANIFEST, Record
from scae_jax.runs._tasks import task_class
from scae_jax.tasks import RunConfig
from scae_jax.tasks._base import DataSource
from scae_jax.tasks._images import ImageDataConfig, describe, load_images

Folder = str | os.PathLike[str] | None

_logger = logging.getLogger(__name__)


def source_for(
    config: RunConfig, data: Any, data_dir: Folder, record: Record | None, *, trains: bool = True
) -> DataSource:
    """A task that takes no images gets `data` as it is. A run with a `record` gets what it had."""
    settings = getattr(config, "data", None)
    if not isinstance(settings, ImageDataConfig):
        if data is not None and task_class(config.task).kind == "constellation":
            raise InputError("Constellations are drawn as training goes, so leave out data.")
        return data_dir if data is None else data
    try:
        dataset = load_images(settings, data_dir) if data is None else _in_memory(data, settings)
    except InputError as error:
        if not (record and settings.path):
            raise
        dataset = _as_recorded(record, settings, None, trains, error)
    # A run of the first edition keeps the splits that it had, in which windows may overlap.
    is_parted = record and _edition_of(record) < EDITION and "window" in dataset.train.attributes
    if record and (is_parted or not record.had(dataset)):
        dataset = _as_recorded(record, settings, data, trains)
    if trains and dataset.preparation:
        check_length(dataset.preparation, config.batch_size)
    if trains:
        print(describe(settings, dataset), flush=True)
    return dataset


def _edition_of(record: Record) -> int:
    return int(record.facts.get("preparation", {}).get("edition", 1))


def _as_recorded(
    record: Record, settings: ImageDataConfig, data: Any, trains: bool, cause: object = ""
) -> Dataset:
    """By the run's own manifest and preparation, so that no earlier reader has to be kept.

    If this release began the run, it is the data that has changed, and training must not hide that.
    """
    manifest = record.folder / MANIFEST
    is_listed = settings.path and not in_bucket(manifest) and manifest.exists()
    is_recent = record.is_of_this_release and _edition_of(record) == EDITION
    is_usable = is_listed or (data is not None and not is_recent and "preparation" in record.facts)
    if not is_usable or (trains and is_recent):
        raise record.other_data(cause)
    preparation = Preparation.from_json(record.facts["preparation"])
    try:
        dataset = (
            load_own(settings, manifest, preparation)
            if is_listed
            else _in_memory(data, settings, preparation)
        )
    except InputError as error:
        raise record.other_data(error) from None
    if not record.had(dataset):
        raise record.other_data(cause)
    if is_listed:
        _logger.warning(
            "%s now reads differently, so %s says what is used.", settings.path, manifest
        )
    return dataset


def _in_memory(
    data: Any, settings: ImageDataConfig, preparation: Preparation | None = None
) -> Dataset:
    if isinstance(data, str | os.PathLike):
        raise InputError("data takes arrays or a Dataset. For files, set config.data.path.")
    if isinstance(data, Mapping) or {"file", "row"} & set(getattr(data, "columns", ())):
        return load_own(settings, data, preparation)
    if not isinstance(data, Dataset):
        if isinstance(data, tuple) and len(data) != 2:
            raise InputError("As a tuple, data must be (images, labels).")
        images, labels = data if isinstance(data, tuple) else (data, None)
        return dataset_of(images, labels, settings, "data", preparation)
    data = data.map_splits(
        lambda x: (
            x if isinstance(x.images, Lazy) else dataclasses.replace(x, images=np.asarray(x.images))
        )
    )
    if (example := data.preparation.example if data.preparation else "image") != settings.example:
        raise InputError(
            f"The Dataset was read with example={example!r}, and the config's is "
            f"{settings.example!r}. Give data.load the same."
        )
    splits = [split for split in (data.train, data.validation, data.test) if split is not None]
    types = (np.uint8, np.float32) if data.preparation else (np.uint8,)
    if any(split.images.dtype not in types or split.images.ndim != 4 for split in splits):
        raise InputError(
            "A Dataset's images must be [N, H, W, C], and uint8 or as data.load gave them. For any "
            "other arrays, pass data=(images, labels)."
        )
    is_as_read = data.preparation and data.preparation.image_shape == data.train.images.shape[1:]
    arrays = [x for split in splits for x in (split.images, split.labels) if x is not None]
    # Its checksums and its manifest are of files, and it may have changed since they were read.
    return dataclasses.replace(
        data,
        sources=(Source.of("data", *arrays),),
        preparation=data.preparation if is_as_read else None,
        manifest={},
    )
