"""Brings what earlier releases stored up to date."""

import dataclasses
from typing import Any

import numpy as np

from scae_jax.data._layouts import Layout, parse_shape
from scae_jax.data._preparation import Polarity, Preparation
from scae_jax.data._ranges import BYTES, Range
from scae_jax.training._checkpoints import Arrays


def migrate_config(config: dict[str, Any], version: int) -> None:
    """Version 2 said whose reader a run used."""
    if version < 3 and "label_separator" in config.get("data", ()):
        config["data"].pop("rules", None)


def migrate_facts(facts: dict[str, Any], config: dict[str, Any], version: int) -> None:
    """Before version 3, a model of images kept only hints of how they had been prepared."""
    if version > 2 or "inverted" not in facts:
        return
    data, shape = config["data"], tuple(facts["image_shape"])
    units = Range(*facts.pop("value_range", BYTES))
    is_inverted, is_dark = facts.pop("inverted"), facts.pop("dark_background")
    is_ink = facts.pop(
        "ink", data["name"] in ("mnist", "digits") and is_dark and shape == (28, 28, 1)
    )
    polarity: Polarity = "ink" if is_ink else "inverted" if is_inverted else "kept"
    layout = parse_shape(data.get("shape", "")) or None
    if isinstance(layout, str):
        layout = Layout(layout, tuple(shape["HWC".index(x)] for x in layout if x != "N"))
    preparation = Preparation(
        shape,
        layout,
        crops=data["name"].startswith("tfds:") and bool(data.get("image_size")),
        kind="floats" if units.black < 0 else "integers" if units.white > 255 else "bytes",
        units=units,
        is_given=bool(data.get("value_range")),
        backdrop=255 * (is_inverted or not is_dark),
        polarity=polarity,
    )
    facts["preparation"] = dataclasses.asdict(preparation)


def migrate_checkpoint(arrays: Arrays, version: int) -> Arrays:
    """Version 1 kept each image's group as floats among the parameters."""
    if version > 1 or (groups := arrays.get("params.consistency_head.found")) is None:
        return arrays
    size = sum(x.size for name, x in arrays.items() if name.startswith("params."))
    migrated = {"task_state.groups": groups.astype(np.int32)}
    for name, array in arrays.items():
        if name.startswith("optimizer.") and array.shape == (size,):
            # It holds all parameters in the order of their names, and the groups came first.
            migrated[name] = array[groups.size :]
        elif array is not groups:
            migrated[name] = array
    return migrated
