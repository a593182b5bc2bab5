"""A scene of many bands with a map of labels, as a listing of its labelled pixels."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scae_jax import InputError
from scae_jax.data import _storage
from scae_jax.data._config import NONE, Reading
from scae_jax.data._holding_out import hold_out
from scae_jax.data._layouts import parse_shape
from scae_jax.data._missing import is_missing, parse_no_data, with_gaps
from scae_jax.data._own.labels import voids
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import TEST, TRAIN, counted, some, splits_of
from scae_jax.data._own.rasters import Declared, is_raster, open_raster
from scae_jax.data._patches import divide_apart
from scae_jax.data._preparation import Preparation
from scae_jax.data._resizing import Pixels

_MOST_CLASSES = 1000
_SAMPLE = 20_000  # Pixels.


def open_scene(path: Path, reading: Reading) -> Listing | None:
    if reading.example != "bands" or not is_raster(path):
        return None
    is_current = not reading.model or reading.model.edition > 1
    arrays, declared = open_raster(path, is_current)
    return list_scene(arrays, str(path), reading, declared * is_current)


def list_scene(
    arrays: Mapping[str, np.ndarray], name: str, reading: Reading, declared: Declared = ()
) -> Listing | None:
    """None if no array has three axes, and so they are patches or spectra."""
    config = reading.config
    cubes = {key: x for key, x in arrays.items() if x.ndim == 3 and min(x.shape) > 1}
    cubes = {key: x for key, x in cubes.items() if config.image_column in ("", key)}
    if not cubes or any(x.ndim == 4 for x in arrays.values()):
        return None
    if len(cubes) > 1:
        readings = [("image_column", key, f"of shape {list(x.shape)}") for key, x in cubes.items()]
        raise reading.ambiguous(f"Several arrays of {name} may be the scene.", readings)
    (cube,) = cubes.values()
    if reading.model and not reading.needs_labels:
        return _listing(bands_last(cube, None, name, reading), declared, reading)

    void: Declared = ()
    if config.labels:
        name = config.labels
        arrays, void = open_raster(Path(name).expanduser(), as_bands=False)
    maps = {key: np.squeeze(x) for key, x in arrays.items() if np.squeeze(x).ndim == 2}
    maps = {key: x for key, x in maps.items() if config.label_column in ("", key)}
    sizes = cube.shape[:2], cube.shape[1:]
    maps = {key: x for key, x in maps.items() if x.shape in sizes} or maps
    if not maps:
        raise InputError(
            f"{name} has no map of labels: whole numbers of the scene's height and width, with 0 "
            f"for none, and no RGB colours. Name its file with {reading.field('labels')}."
        )
    splits = splits_of(maps) if len(maps) > 1 else {}
    if len(maps) > 1 and len(set(splits.values())) < len(maps):
        readings = [("label_column", key, f"of shape {list(x.shape)}") for key, x in maps.items()]
        raise reading.ambiguous(f"Several arrays of {name} may be the map of labels.", readings)
    scene, *_ = [bands_last(cube, labels.shape, name, reading) for labels in maps.values()]
    listing, entries = _listing(scene, declared, reading), []
    if not reading.needs_labels:  # A manifest has them.
        return listing
    is_gap = np.isnan(listing.arrays[0]).all(axis=1)
    for key, labels in maps.items():
        pixels, classes = _labelled(labels, void, f"{key} in {name}", reading)
        if is_gap[pixels].all():
            raise InputError(f"The scene has only NaN or no-data values where {name} has labels.")
        if gaps := int(is_gap[pixels].sum()):
            reading.say(f"Left out {counted(gaps, 'labelled pixel')} without data.")
        pixels, classes = pixels[~is_gap[pixels]], classes[~is_gap[pixels]]
        places = np.column_stack(np.divmod(pixels, labels.shape[1]))
        own = [splits[key]] * len(pixels) if splits else _splits(places, classes, reading)
        rows = zip(pixels, classes, own, strict=True)
        entries += [Entry(str(n), (str(label),), split) for n, label, split in rows if split]
    reading.say(
        f"The scene is {'x'.join(map(str, scene.shape))}. Each labelled pixel is an example."
    )
    return dataclasses.replace(listing, entries=entries)


def _listing(scene: np.ndarray, declared: Declared, reading: Reading) -> Listing:
    """Without entries, and with NaN for all that is missing."""
    model = reading.model
    no_data = declared + parse_no_data(reading.config.no_data) + (model.no_data if model else ())
    scene = with_gaps(scene, no_data)
    return Listing([], arrays=[scene.reshape(-1, scene.shape[2])], scene=scene, no_data=no_data)


def measured_sample(scene: np.ndarray) -> np.ndarray:
    """[N, bands]: pixels from all over a scene, which are not missing."""
    rows, columns = np.nonzero(~np.isnan(scene).all(axis=2))
    step = 1 + len(rows) // _SAMPLE
    return np.asarray(scene[rows[::step], columns[::step]])


def levels_of_scene(scene: np.ndarray, preparation: Preparation) -> np.ndarray:
    """Its values are judged as a whole, since any one part may be a cloud or a margin."""
    preparation(Pixels(measured_sample(scene)[None, None]), check=True)
    rows = (preparation(Pixels(scene[chunk][None]))[0] for chunk in _storage.chunks(scene))
    return _storage.collect(rows, scene.shape, np.float32)


def bands_last(
    cube: np.ndarray, size: tuple[int, ...] | None, name: str, reading: Reading
) -> np.ndarray:
    """[H, W, C], by the `size` of its map or else by the model's bands."""
    given, bands = parse_shape(reading.config.shape), reading.model and reading.model.image_shape[2]
    orders = {"HWC": cube, "CHW": np.moveaxis(cube, 0, 2)}
    found = [
        axes
        for axes, x in orders.items()
        if given in ("", axes) and size in (None, x.shape[:2]) and bands in (None, x.shape[2])
    ]
    if len(found) > 1:
        readings = [("shape", "HWC", "for last"), ("shape", "CHW", "for first")]
        raise reading.ambiguous("The scene's bands may be its first axis or its last.", readings)
    if not found:
        wanted = f"its map in {name} has {list(size)}" if size else f"the model has {bands} bands"
        raise InputError(f"The scene has the shape {list(cube.shape)}, but {wanted}.")
    scene = orders[found[0]]
    if scene.dtype.kind not in "buif":
        raise InputError(f"The scene must be real numbers, and is of type {scene.dtype}.")
    return scene


def _labelled(
    labels: np.ndarray, declared: Declared, name: str, reading: Reading
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that have a class, and their classes."""
    values = labels.ravel().astype(float) if labels.dtype.kind in "buif" else np.array([0.5])
    is_declared = is_missing(values, declared) & np.isfinite(values)
    found = np.unique(values[np.isfinite(values) & ~is_declared])
    if (found % 1).any() or not 0 < len(found) <= _MOST_CLASSES or found[-1] < 1:
        raise InputError(f"{name} must number a few classes from 1, with 0 for no label.")
    is_given = reading.config.no_label not in ("", NONE)
    texts = {f"{x:.0f}" for x in found if x > 0 or (x == 0 and is_given)}
    classes = [float(x) for x in texts - voids(texts, reading)]
    others = [f"{x:g}" for x in np.setdiff1d(values[np.isfinite(values)], [0, *classes])]
    if others and 0 in found and not is_given:
        void = ",".join(others[:9])
        raise reading.ambiguous(
            f"In {name}, {void} means no label, so 0 may be a class.",
            [("no_label", void, "makes it one"), ("no_label", f"0,{void}", "leaves it out")],
        )
    pixels = np.flatnonzero(np.isin(values, classes))
    return pixels, values[pixels].astype(np.int64)


def _splits(places: np.ndarray, classes: np.ndarray, reading: Reading) -> list[str]:
    """Empty for a pixel that is left out."""
    config = reading.config
    if config.scene_split == "pixels" or not config.test_share:
        held = hold_out(np.unique(classes, return_inverse=True)[1], config.test_share)
        return list(np.where(held, TEST, TRAIN))
    is_train, is_test = divide_apart(places, classes, config.test_share, config.patch)
    is_left = ~is_train & ~is_test
    if not is_test.any():
        raise InputError(
            "No held-out patch is clear of the training patches. Change "
            f"{reading.field('test_share')}, lower {reading.field('patch')}, or accept overlaps "
            f"with {reading.field('scene_split', 'pixels')}."
        )
    reading.say(
        f"One end of each class is held out ({reading.field('test_share')}), and "
        f"{counted(int(is_left.sum()), 'pixel')} between the splits are left out."
    )
    if len(unscored := np.setdiff1d(classes, classes[is_test])):
        reading.warn(f"These classes are too small to be scored apart: {some(unscored, 16)}.")
    return list(np.where(is_left, "", np.where(is_test, TEST, TRAIN)))
