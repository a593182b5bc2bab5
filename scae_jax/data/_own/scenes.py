"""A scene of many bands with a map of labels, as a listing of its labelled pixels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data._config import Reading
from scae_jax.data._holding_out import hold_out
from scae_jax.data._layouts import parse_shape
from scae_jax.data._own.array_files import ARRAYS, open_arrays
from scae_jax.data._own.decoding import decode, is_picture, size_of
from scae_jax.data._own.manifest import Entry, Listing
from scae_jax.data._own.names import TEST, TRAIN, counted, some, splits_of
from scae_jax.data._own.pictures import attempt
from scae_jax.data._patches import divide_apart

_MOST_CLASSES = 1000


def may_be_scene(path: Path) -> bool:
    return path.suffix.lower() in ARRAYS or is_picture(path.name)


def scene_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a file, or the [H, W, C] of a picture such as a TIFF."""
    if path.suffix.lower() in ARRAYS:
        return open_arrays(path)
    pixels = attempt(lambda file: decode(file, size_of(file), indices=True), path)
    if isinstance(pixels, str):
        raise InputError(f"Cannot read {path}: {pixels}.")
    return {path.stem: pixels.values[0]}


def list_scene(arrays: Mapping[str, np.ndarray], name: str, reading: Reading) -> Listing | None:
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
        return _listing([], bands_last(cube, None, name, reading))

    if config.labels:
        arrays, name = scene_arrays(Path(config.labels).expanduser()), config.labels
    maps = {key: np.squeeze(x) for key, x in arrays.items() if np.squeeze(x).ndim == 2}
    maps = {key: x for key, x in maps.items() if config.label_column in ("", key)}
    if not maps:
        raise InputError(
            f"{name} has no map of labels: whole numbers of the scene's height and width, with 0 "
            f"for none. Name its file with {reading.field('labels')}."
        )
    splits = splits_of(maps) if len(maps) > 1 else {}
    if len(maps) > 1 and len(set(splits.values())) < len(maps):
        readings = [("label_column", key, f"of shape {list(x.shape)}") for key, x in maps.items()]
        raise reading.ambiguous(f"Several arrays of {name} may be the map of labels.", readings)
    entries = []
    for key, labels in maps.items():
        scene = bands_last(cube, labels.shape, name, reading)
        if not reading.needs_labels:  # A manifest has them.
            return _listing([], scene)
        pixels, classes = _labelled(labels, f"{key} in {name}")
        places = np.column_stack(np.divmod(pixels, labels.shape[1]))
        own = [splits[key]] * len(pixels) if splits else _splits(places, classes, reading)
        rows = zip(pixels, classes, own, strict=True)
        entries += [Entry(str(n), (str(label),), split) for n, label, split in rows if split]
    sizes = "x".join(map(str, scene.shape))
    reading.say(f"The scene is {sizes}. Each pixel with a label above 0 is an example.")
    return _listing(entries, scene)


def _listing(entries: list[Entry], scene: np.ndarray) -> Listing:
    return Listing(entries, arrays=[scene.reshape(-1, scene.shape[2])], scene=scene)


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
    if scene.dtype.kind not in "buif" or not np.isfinite(scene).all():
        raise InputError(
            "The scene must be numbers without NaN or infinity. Fill its gaps, as with "
            "numpy.nan_to_num, and label them 0."
        )
    return scene


def _labelled(labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    values = np.nan_to_num(labels.ravel().astype(float)) if labels.dtype.kind in "buif" else None
    if values is None or (values % 1).any() or not 1 < len(np.unique(values)) <= _MOST_CLASSES:
        raise InputError(f"{name} must number a few classes from 1, with 0 for no label.")
    if values.min() < 0 and (values == 0).any():
        raise InputError(
            f"{name} holds both 0 and negative numbers, so 0 may be a class or no label. Number "
            "the classes from 1, with 0 for no label."
        )
    return np.flatnonzero(values > 0), values[values > 0].astype(np.int64)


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
