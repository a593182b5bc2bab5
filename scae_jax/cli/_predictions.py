"""Runs a model on a user's files."""

import csv
import dataclasses
import io
import re
from pathlib import Path
from typing import IO, Any

import numpy as np

import scae_jax
from scae_jax import InputError
from scae_jax._atomic import replacing, write_text
from scae_jax.cli._replacing import check_replaceable, holds_array
from scae_jax.data._custom import CustomDataConfig, read_collection
from scae_jax.data._custom.backgrounds import has_background
from scae_jax.data._custom.collection import Collection, Wanted
from scae_jax.data._custom.ink import as_white_on_black
from scae_jax.data._custom.splitting import warn_if_dark
from scae_jax.data._custom.words import counted
from scae_jax.runs._image_model import ImageModel

_DETAILS_VERSION = 1
_HEADINGS = "file", "prediction", "confidence"


def write_predictions(
    model_name: str,
    trust: list[str],
    source: Path,
    output: Path,
    details: Path | None,
    invert: str,
    **fields: Any,
) -> None:
    """`fields` are those of the config's `data` that say how to read the source."""
    check_replaceable(output, "a table of predictions", _holds_predictions)
    if details:
        check_replaceable(details, "a file of details", lambda x: holds_array(x, "presences"))
    model = scae_jax.load(model_name, trust=trust)
    if not isinstance(model, ImageModel):
        raise InputError(f"{model_name} is of the {model.config.task} task, and takes no images.")
    collection = _read(model, source, invert, fields)
    presences = model._transform_bytes(collection.images)
    predictions, confidences = model._decide(presences)
    if predictions.ndim == 2:
        names = np.array(model._stored.facts["class_names"], str)
        predictions = np.array([";".join(names[marks]) for marks in predictions])
    if details:
        arrays: dict[str, Any] = {"files": collection.rows.names, "presences": presences}
        arrays |= model._details(collection.images)
        with replacing(details) as file:
            np.savez_compressed(file, format_version=_DETAILS_VERSION, **arrays)
        print(f"Wrote {', '.join(arrays)} to {details}.")

    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(_HEADINGS)
    for name, prediction, confidence in zip(
        collection.rows.names, predictions, confidences, strict=True
    ):
        writer.writerow([_as_text(name), _as_text(prediction), f"{confidence:.4f}"])
    write_text(output, table.getvalue())
    print(f"Wrote {len(predictions):,} predictions to {output}.")


def _holds_predictions(contents: IO[bytes]) -> bool:
    """Or a single word or two, which is no table."""
    start = contents.read(100)
    is_ours = start.startswith(",".join(_HEADINGS).encode())
    return is_ours or bool(re.fullmatch(rb"[\w .]{,50}\s*", start))


def _read(model: ImageModel, source: Path, invert: str, fields: dict[str, Any]) -> Collection:
    """The images, as like those that the model learned from as they can be made."""
    facts, (height, width, channels) = model._stored.facts, model.image_shape
    if invert == "auto" and model.config.task == "whole_scae":  # It finds each image's own ink.
        invert = "yes" if facts["inverted"] else "no"
    # Version 0.1.0 did not note whether a model learned from ink.
    was_mnist = model.config.data.name in ("mnist", "digits") and facts["dark_background"]
    is_ink = invert == "auto" and facts.get("ink", was_mnist and model.image_shape == (28, 28, 1))
    config = CustomDataConfig(channels=channels, **fields)
    wanted = Wanted(config, (height, width), model._range_for, prefix="--", is_ink=is_ink)
    collection = read_collection(source, wanted)
    warn_if_dark(collection.images, wanted)
    print(*wanted.notes, sep="\n")

    inverting = facts["inverted"] if invert == "auto" else invert == "yes"
    if is_ink:
        images, changed = as_white_on_black(collection.images)
        collection, inverting = dataclasses.replace(collection, images=images), False
        if changed:
            print(
                f"The model knows white ink on black, so it gets {counted(changed, 'image')} "
                "redrawn in that way; --invert=no stops this."
            )
    elif invert == "auto" and facts["dark_background"]:
        if has_background(collection.images, "light"):
            inverting = True
            print("The images are dark on light, so they are inverted; --invert=no stops this.")
        elif has_background(collection.images, "dark"):
            inverting = False
    if inverting != facts["inverted"]:  # The model itself does as it did in training.
        collection.invert()
    return collection


def _as_text(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    text = str(value)
    is_formula = re.match(r"\s*[-=+@]|[\t\r\n]", text) and not re.fullmatch(r"-\d+", text)
    return f"'{text}" if is_formula else text
