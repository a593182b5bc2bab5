"""How a backbone wants its images scaled, cropped and normalised."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image

from scae_jax.extensions._resampling import scaling
from scae_jax.models.layers import resampled

Inputs = Literal["own", "whole", "fixed"]
SIDE = 224  # Where a backbone names no size.
_UNCROPPED_CONVNEXT = 384  # From this size on, that preprocessor stretches images to a square.


def read_inputs(folder: Path, config: Mapping[str, Any], kind: Inputs) -> dict[str, Any]:
    """The "mean" and "deviation" of values in 0..1, and any "resize", "crop" and "resample".

    A size is a height and a width. "resize" may instead be the shorter side, or 0 for no change.
    """
    if timm := config.get("pretrained_cfg"):
        usual, own = {"mean": timm["mean"], "deviation": timm["std"]}, _of_timm(timm)
    else:
        stored = json.loads((folder / "preprocessor_config.json").read_bytes())
        stored = {name: x for name, x in stored.items() if x is not None}
        usual = {"mean": stored.get("image_mean"), "deviation": stored.get("image_std")}
        own = _light(stored) | _sizes(stored, config["model_type"])
    if kind == "whole" and own["crop"]:
        own |= {"resize": own["crop"], "crop": None}
    return usual if kind == "fixed" else usual | own


def _of_timm(stored: Mapping[str, Any]) -> dict[str, Any]:
    crop = stored.get("input_size", (3, SIDE, SIDE))[1:]
    resize = [int(side / stored.get("crop_pct", 0.875)) for side in crop]
    keeps_shape = stored.get("crop_mode") != "squash" and crop[0] == crop[1]
    return {
        "resize": resize[0] if keeps_shape else resize,
        "crop": crop,
        "resample": Image.Resampling[stored.get("interpolation", "bicubic").upper()].value,
    }


def _light(stored: Mapping[str, Any]) -> dict[str, Any]:
    white = 255 * (stored.get("rescale_factor", 1 / 255) if stored.get("do_rescale", True) else 1)
    is_normalised = stored.get("do_normalize", True)
    values = (stored["image_mean"], stored["image_std"]) if is_normalised else (0, 1)
    mean, deviation = (np.broadcast_to(x, 3) / white for x in values)
    return {"mean": mean.tolist(), "deviation": deviation.tolist()}


def _sizes(stored: Mapping[str, Any], network: str) -> dict[str, Any]:
    resize = _size(stored.get("size", {"height": SIDE, "width": SIDE}), network == "vit")
    crop = stored.get("do_center_crop", True) and stored.get("crop_size")
    crop = _size(crop, True) if crop else None
    if network == "resnet" and isinstance(resize, int) and not crop:  # ConvNeXt's preprocessor.
        square, wider = [resize, resize], int(resize / stored.get("crop_pct", 0.875))
        is_cropped = resize < _UNCROPPED_CONVNEXT and stored.get("do_resize", True)
        resize, crop = (wider, square) if is_cropped else (square, None)
    usual = Image.Resampling.BILINEAR if network == "vit" else Image.Resampling.BICUBIC
    return {
        "resize": resize if stored.get("do_resize", True) else 0,
        "crop": crop,
        "resample": stored.get("resample", usual.value),
    }


def _size(stored: Any, is_square: bool) -> Any:
    if isinstance(stored, dict):
        return stored.get("shortest_edge") or [stored["height"], stored["width"]]
    return [stored, stored] if is_square and isinstance(stored, int) else stored


def prepared(images: Float[Array, "B H W C"], about: Mapping[str, Any]) -> Array:
    """From images in 0..1, as `read_inputs` says."""
    old, resize = images.shape[1:3], about.get("resize", (SIDE, SIDE))
    if isinstance(resize, int):
        resize = [(resize or min(old)) * side // min(old) for side in old]
    crop = about.get("crop") or resize
    if not old == tuple(resize) == tuple(crop):
        down, across = (
            np.eye(kept, new, (new - kept) // 2) @ scaling(new, side, about.get("resample"))
            for kept, new, side in zip(crop, resize, old, strict=True)
        )
        images = resampled(images, down, across)
    mean, deviation = jnp.array([about["mean"], about["deviation"]]).reshape(2, 1, 1, 1, 3)
    return (images - mean) / deviation
