"""Users' own data: a source becomes one manifest, whose images are decoded and then prepared."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scae_jax.data import _storage
from scae_jax.data._config import CustomDataConfig, Reading
from scae_jax.data._dataset import Dataset, Source, Split
from scae_jax.data._fitting import fitted_to, prepare_all
from scae_jax.data._holding_out import copies_in
from scae_jax.data._layouts import Layout
from scae_jax.data._levels import stored_values
from scae_jax.data._own.archives import in_memory
from scae_jax.data._own.images import Spool, read_images, sizes_of
from scae_jax.data._own.labels import number_classes
from scae_jax.data._own.manifest import Listing, as_columns, each_file_once
from scae_jax.data._own.names import TEST, TRAIN, VALIDATION, some
from scae_jax.data._own.scenes import list_scene, measured_sample
from scae_jax.data._own.sources import list_manifest, list_source
from scae_jax.data._own.splitting import scorable, splits_of_entries
from scae_jax.data._own.streaming import sketch, streamed
from scae_jax.data._patches import patches
from scae_jax.data._preparation import Preparation
from scae_jax.data._resizing import Pixels, among
from scae_jax.data._standardising import tolerating
from scae_jax.data._windows import find_windows

_THUMBNAIL = 16  # The checksum of a streamed run of the first edition is of images of this size.


def load_own(
    config: CustomDataConfig, manifest: Any = None, preparation: Preparation | None = None
) -> Dataset:
    """`manifest` is a file or columns, in place of the config's. A `preparation` is kept."""
    path, reading = Path(config.path).expanduser(), Reading(config, model=preparation)
    manifest = config.manifest or None if manifest is None else manifest
    if manifest is None:
        listing = each_file_once(list_source(path, reading), reading)
    else:
        listing = list_manifest(path, manifest, reading)
        share = 0.0 if all(entry.split for entry in listing.entries) else config.test_share
        config = dataclasses.replace(config, test_share=share)
        reading = dataclasses.replace(reading, config=config, is_counted=True)
    return _dataset(listing, reading, path)


def dataset_of(
    images: ArrayLike,
    labels: ArrayLike | None,
    config: CustomDataConfig,
    name: str,
    preparation: Preparation | None = None,
) -> Dataset:
    """Of arrays that a program holds."""
    reading = Reading(config, is_counted=True, model=preparation)
    array, listing = stored_values(images, name), None
    scene_sizes = array.shape[:2], array.shape[1:]
    if config.example == "bands" and np.squeeze(np.asarray(labels)).shape in scene_sizes:
        listing = list_scene({"scene": array, "labels": np.asarray(labels)}, name, reading)
    return _dataset(listing or in_memory(array, labels, reading), reading, Path(name))


def _dataset(listing: Listing, reading: Reading, path: Path) -> Dataset:
    entries = [listing.entries[row] for row in scorable(listing.entries, reading)]
    listing, model = dataclasses.replace(listing, entries=entries), reading.model
    is_streamed = reading.config.stream and listing.root is not None
    is_sketched = is_streamed and (not model or model.edition > 1)
    if listing.scene is not None:  # Single pixels are read.
        bands = listing.scene.shape[2]
        small = model and dataclasses.replace(
            model, image_shape=(1, 1, bands), layout=Layout("NC", (bands,))
        )
        config = dataclasses.replace(reading.config, shape="")
        reading = dataclasses.replace(reading, config=config, model=small)
    elif model and is_streamed and not is_sketched:
        shape = _THUMBNAIL, _THUMBNAIL, model.image_shape[2]
        small = dataclasses.replace(model, image_shape=shape, crops=False)
        reading = dataclasses.replace(reading, model=small)
    entries, batches, start = read_images(
        listing, reading, str(path), sketch if is_sketched else None
    )
    names, labels = number_classes(entries, reading)
    copies = copies_in(
        x.values if x.opacity is None else np.concatenate([x.values, x.opacity], -1)
        for x in batches
    )
    may_overlap = start.example == "signal" and start.edition > 1
    windows = find_windows(batches, copies) if may_overlap else None
    splits = splits_of_entries(entries, labels, copies, windows, reading)
    entries = [entry._replace(split=str(x)) for entry, x in zip(entries, splits, strict=True)]

    images: Any
    if is_sketched:
        images, preparation = np.concatenate([x.values for x in batches]), start
    elif reading.model:
        images, preparation = prepare_all(batches, len(entries), start), start
    else:
        preparation = fitted_to(batches, np.flatnonzero(splits == TRAIN), start, reading)
        images = prepare_all(batches, len(entries), preparation)
        preparation = dataclasses.replace(preparation, columns=listing.columns)
    if start.example != "image":
        scene = listing.scene
        every = batches if scene is None else [Pixels(measured_sample(scene)[None, None])]
        preparation = tolerating(preparation, every, reading)

    rows = np.intersect1d(scorable(entries, reading), np.flatnonzero(splits != ""))
    if labels is not None and len(rows) < len(entries):
        images, labels, splits = _storage.take(images, rows), labels[rows], splits[rows]
        entries = [entries[row] for row in rows]
        if windows:  # As a manifest, which lacks the others, will find them.
            kept = Spool(among(batches, rows))
            windows = find_windows(kept, copies_in(x.values for x in kept))
    is_train, is_test, is_validation = (splits == name for name in (TRAIN, TEST, VALIDATION))

    attributes = {"file": np.array([entry.name for entry in entries])}
    if preparation.pads:
        attributes["size"] = np.array(sizes_of(listing, attributes["file"].tolist(), reading))
    if windows:
        attributes["window"] = windows.places
    if listing.scene is not None:
        pixels, side = attributes["file"].astype(int), reading.config.patch
        attributes["place"] = np.column_stack(np.divmod(pixels, listing.scene.shape[1]))
        images = patches(preparation(Pixels(listing.scene[None]))[0], pixels, side)
        preparation = dataclasses.replace(preparation, image_shape=images.shape[1:], layout=None)
    elif is_streamed and listing.root:
        files = [listing.root / entry.name for entry in entries]
        images, preparation = streamed(files, images, is_train, model or start, reading)
    if any(entry.group for entry in entries):
        attributes["group"] = np.array([entry.group for entry in entries], object)
    if labels is not None and labels.ndim == 2:
        attributes["is_labelled"] = np.array([entry.labels is not None for entry in entries])
    elif labels is not None and len(unseen := np.setdiff1d(labels, [-1, *labels[is_train]])):
        reading.warn(f"These classes have no image to train on: {some(names[n] for n in unseen)}.")
    is_negative = preparation.is_negative or preparation.polarity == "inverted"
    train = test = everything = Split(images, labels, attributes, is_negative=is_negative)
    if is_test.any():
        train, test = everything.take(is_train), everything.take(is_test)
    validation = everything.take(is_validation) if is_validation.any() else None
    extras = [x for x in (labels, None if validation is None else is_validation) if x is not None]
    return Dataset(
        train,
        test,
        len(names),
        (Source.of(path.name, images, is_test, *extras),),
        names,
        validation,
        tuple(reading.notes),
        preparation,
        as_columns(entries, "row" if listing.root is None else "file"),
    )
