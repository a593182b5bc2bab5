"""Runs a model on a user's files."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

import scae_jax
from scae_jax import InputError
from scae_jax._files.atomic import replacing, write_text
from scae_jax.cli._command import output_file
from scae_jax.cli._object_table import counts_by_image, write_objects, write_pictures
from scae_jax.cli._scene_map import write_map
from scae_jax.data._config import CustomDataConfig, Reading
from scae_jax.data._own.images import read_images, sizes_of
from scae_jax.data._own.manifest import Listing, as_csv
from scae_jax.data._own.sources import list_source
from scae_jax.data._ranges import parse_range
from scae_jax.runs._classifier_model import ClassifierModel
from scae_jax.runs._image_model import ImageModel
from scae_jax.runs._object_model import ObjectModel

_DETAILS_VERSION = 1
_HEADINGS = "file", "prediction", "confidence"


def write_predictions(
    model_name: str,
    trust: list[str],
    source: Path,
    output: Path,
    details: Path | None,
    objects: Path | None,
    pictures: Path | None,
    invert: str,
    **fields: Any,
) -> None:
    """`fields` are those of the config's `data` that say how to read the source."""
    is_map = output.suffix.lower() == ".png"
    model = scae_jax.load(model_name, trust=trust)
    if not isinstance(model, ImageModel):
        raise InputError(f"{model_name} is of the {model.config.task} task, and takes no images.")
    if (objects or pictures) and not isinstance(model, ObjectModel):
        raise InputError(f"{model_name} has no objects with poses. custom.py trains such a model.")
    if details and isinstance(model, ObjectModel) and model._takes_scenes:
        raise InputError("--details is for images of one object. For scenes, use --objects.")
    if invert != "auto":
        model = model._preparing(polarity="inverted" if invert == "yes" else "kept")
    reading = Reading(CustomDataConfig(**fields), False, "--", model=model._preparation)
    listing = _listing(model, source, reading)
    picture = output if is_map else output.with_suffix(".png")
    if listing.scene is not None and isinstance(model, ClassifierModel):
        output_file(picture, replaces="map")
        files = [f"{y} {x}" for y, x in np.ndindex(listing.scene.shape[:2])]
        levels = model._patches_of(listing.scene)
    elif is_map:
        raise InputError(f"Only a scene gives a map, such as {output}. Name a .csv file.")
    else:
        files, levels = _read(listing, reading, str(source))
        for note in reading.notes:
            print(note)
    if isinstance(model, ObjectModel):
        sizes = sizes_of(listing, files, reading)

        def at_full_size(own: ObjectModel) -> list[np.ndarray]:
            shape = max(x[0] for x in sizes), max(x[1] for x in sizes), own.image_shape[2]
            whole = dataclasses.replace(own._preparation, image_shape=shape, pads=True)
            padded = _read(listing, dataclasses.replace(reading, model=whole, notes=[]), "")[1]
            return [x[:height, :width] for x, (height, width) in zip(padded, sizes, strict=True)]

        if objects or pictures or model._takes_scenes:
            found = model._detected(levels, sizes, functools.partial(at_full_size, model))
            kinds = list(dict.fromkeys(model._names.tolist()))
        if objects:
            write_objects(objects, found, files, sizes, kinds)
        if pictures:
            given = at_full_size(model._preparing(polarity="kept"))
            write_pictures(pictures, found, files, (x / 255 for x in given))
        if model._takes_scenes:
            write_text(output, as_csv({"file": files} | counts_by_image(found, len(files), kinds)))
            print(
                f"Wrote the counts of {len(found):,} objects in {len(files):,} images to {output}."
            )
            return
    presences = model._transform_levels(levels)
    predictions, confidences = model._decide(presences)
    if predictions.ndim == 2:
        names = np.array(model._stored.facts["class_names"], str)
        predictions = np.array([";".join(names[marks]) for marks in predictions])
    if details:
        arrays: dict[str, Any] = {"files": files, "presences": presences}
        arrays |= model._details(levels)
        with replacing(details) as file:
            np.savez_compressed(file, format_version=_DETAILS_VERSION, **arrays)
        print(f"Wrote {', '.join(arrays)} to {details}.")

    is_gap = np.zeros(len(files), bool)
    if listing.scene is not None and isinstance(model, ClassifierModel):
        is_gap = np.isnan(listing.scene).all(axis=2).ravel()
        winners = np.where(is_gap, -1, presences.argmax(axis=1))
        write_map(picture, winners.reshape(listing.scene.shape[:2]), model.classes)
        print(f"Wrote the map of the scene to {picture}.")
    if is_map:
        return
    answers = predictions.astype(str), np.char.mod("%.4f", confidences)
    columns = [files, *(np.where(is_gap, "", answer).tolist() for answer in answers)]
    write_text(output, as_csv(dict(zip(_HEADINGS, columns, strict=True))))
    print(f"Wrote {len(predictions):,} predictions to {output}.")


def _read(listing: Listing, reading: Reading, name: str) -> tuple[list[str], np.ndarray]:
    """Each image's file or row, and its levels."""
    entries, batches, preparation = read_images(listing, reading, name)
    levels = preparation.levels_of(batches, len(entries), parse_range(reading.config.value_range))
    return [entry.name for entry in entries], levels


def _listing(model: ImageModel, source: Path, reading: Reading) -> Listing:
    """With the columns that training named, if the source has them."""
    trained, asked = model._stored.config.data, reading.config
    columns = {
        x: getattr(asked, x) or getattr(trained, x) for x in ("image_column", "label_column")
    }
    try:
        return list_source(source, dataclasses.replace(reading, config=asked.with_fields(columns)))
    except InputError:
        return list_source(source, reading)
