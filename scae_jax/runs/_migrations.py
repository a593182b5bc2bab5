"""Brings what earlier releases stored up to date."""

import dataclasses
from typing import Any

import numpy as np

from scae_jax.data._layouts import Layout, parse_shape
from scae_jax.data._preparation import Polarity, Preparation
from scae_jax.data._ranges import BYTES, Range
from scae_jax.runs._tasks import extension_of

_STEM = "extra_convolutions", "norm_groups", "dropout", "resolution", "local_contrast"
_OF_EM = [f"model.{x}" for x in (*_STEM, "decoder")]
# The fields that have moved to our extensions, with the values that turned them off.
_OURS: dict[str, Any] = {
    "search_shapes": 0,
    "model.encoder.most_present": 0,
    "model.parts.background": "flat",
    **{f"model.parts.{x}": 0 for x in ("standardize", "transparent", "anchored", "resolution")},
    **dict.fromkeys(_OF_EM, 0),
}
# How our objects measured an image before version 4. Later defaults must not reach those models.
_FIRST_MEASURES = {
    **{"detail": 1.25, "rim": 2, "flatness": 0.01, "colour_noise": (1e-4, 0.02), "fade": 1.5},
    **{"ink_steps": (4.0, 0.3, 10.0, 0.5), "strokes": (0.7, 2.5), "sharpening": 0.7},
    **{"headroom": 1.1, "mass": 3.0, "sizes": (0.06, 0.5), "colour_power": 4.0},
    **{"margin": (0.8, 0.97), "directions": 8, "edge_blurs": (0.0,), "evening": 0.15},
    **{"outline": (8, 0.8, 0.1), "textures": (3, 0.6, 0.09), "tints": (0.15, 0.1)},
    **{"components": (48, 64, 4), "temperature": 4.0, "body": (3.2, 2.0, 8.0)},
}


def migrate_config(config: dict[str, Any], facts: dict[str, Any], version: int) -> None:
    """Before version 4, every backbone saw 224x224. Before 3, the papers' tasks had our fields."""
    _migrate_facts(facts, config, version)
    if "least_support" in config.get("consistency", ()):  # A loss, which shaped only the training.
        loss = config.pop("consistency")
        facts |= {"consistency": loss} if loss.get("contrast") else {}
    config["task"] = "cnn" if config["task"] == "extended_cnn" else config["task"]
    routing = _section(config, "model.routing.function")
    if routing.get("function") == "experiments.dynamic_routing:route":
        routing.update(function=None, kind="dynamic", bare=True)
    if version < 4 and "spare" in config.get("model", {}).get("objects", ()):
        del config["model"]["objects"]["spare"]
        config["model"]["objects"].update(turns="no", mirrors="no")
        config["model"]["measures"] = dict(_FIRST_MEASURES)
    if version < 4 and config.get("model", {}).get("backbone"):
        config["model"].setdefault("backbone_inputs", "fixed")
    if version > 2:
        return
    if "label_separator" in config.get("data", ()):
        config["data"].pop("rules", None)
    if "viewpoints" in config.get("data", ()):  # A classifier's, whose classes counted alike.
        config["data"].setdefault("balance", 0.0)
    model, task = config.get("model", {}), config["task"]
    encoder = model.get("encoder", {})
    is_masked = encoder.get("presence") == "released" and encoder.get("kind") != "mlp"
    if is_masked:  # There it changed nothing.
        encoder.pop("most_present", None)

    sections = {name: _section(config, name) for name in _OURS}
    own = {name: x for name, x in _OURS.items() if name.rpartition(".")[2] in sections[name]}
    own = {name: x for name, x in own.items() if "routing" in model or name not in _OF_EM}
    is_used = any(sections[name][name.rpartition(".")[2]] != usual for name, usual in own.items())
    is_used |= model.get("parts", {}).get("sigma") == 0 or "consistency" in facts
    if is_used:
        config["task"] = extension_of(task)
        return
    for name in own:
        del sections[name][name.rpartition(".")[2]]
    if "routing" in model:
        config["loss"].pop("reconstruction", None)


def _section(config: dict[str, Any], name: str) -> dict[str, Any]:
    for part in name.split(".")[:-1]:
        config = config[part] if isinstance(config.get(part), dict) else {}
    return config


def _migrate_facts(facts: dict[str, Any], config: dict[str, Any], version: int) -> None:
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


def migrate_params(params: dict[str, Any], config: dict[str, Any], version: int) -> None:
    """Before version 4, our objects were strokes, had one upright view, and were always present."""
    if version > 3 or "bends" not in (objects := params.get("objects", {})):
        return
    count, upright, zero = len(objects["mean"]), np.eye(2, 3, dtype=np.float32), np.float32(0)
    params["figure"].update(turned=zero, solid=zero)
    objects.update(views=upright[None], log_views=np.full((count, 1), zero), log_nothing=zero - 1e9)
    first = np.eye(1, 1 + config["model"]["parts"]["special_features"], dtype=np.float32)
    objects["looks"] = np.tile(first, (*objects["layout"].shape[:2], 1))
    objects["layout"] = np.insert(objects["layout"], [objects["layout"].shape[1]], upright, axis=1)
    objects["bends"] = np.pad(objects["bends"], [(0, 0), (0, 0), (0, 1), (0, 0), (0, 0)])
