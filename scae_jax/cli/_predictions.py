"""Runs a model on a user's files."""

import dataclasses
import re
from pathlib import Path
from typing import IO, Any

import numpy as np

import scae_jax
from scae_jax import InputError
from scae_jax._atomic import replacing, write_text
from scae_jax.cli._replacing import check_replaceable, holds_array
from scae_jax.data._config import CustomDataConfig, Reading
from scae_jax.data._own.images import read_images
from scae_jax.data._own.manifest import Listing, as_csv
from scae_jax.data._own.sources import list_source
from scae_jax.data._ranges import parse_range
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
    if invert != "auto":
        model = model._preparing(polarity="inverted" if invert == "yes" else "kept")
    files, levels = _read(model, source, fields)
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

    columns = files, predictions, [f"{confidence:.4f}" for confidence in confidences]
    write_text(output, as_csv(dict(zip(_HEADINGS, columns, strict=True))))
    print(f"Wrote {len(predictions):,} predictions to {output}.")


def _holds_predictions(contents: IO[bytes]) -> bool:
    """Or a single word or two, which is no table."""
    start = contents.read(100)
    is_ours = start.startswith(",".join(_HEADINGS).encode())
    return is_ours or bool(re.fullmatch(rb"[\w .]{,50}\s*", start))


def _read(model: ImageModel, source: Path, fields: dict[str, Any]) -> tuple[list[str], np.ndarray]:
    """Each image's file or row, and its levels."""
    reading = Reading(CustomDataConfig(**fields), False, "--", model=model._preparation)
    entries, batches, _ = read_images(_listing(model, source, reading), reading, str(source))
    for note in reading.notes:
        print(note)
    levels = model._levels_of(batches, len(entries), parse_range(reading.config.value_range))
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
