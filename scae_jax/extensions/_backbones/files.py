"""Reads a backbone as timm or Transformers saved it, into the form of `networks`."""

import collections
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from scae_jax import InputError
from scae_jax.extensions._backbones.hub import WEIGHTS, downloaded
from scae_jax.extensions._backbones.inputs import Inputs, read_inputs

Arrays = dict[str, np.ndarray]
Backbone = tuple[dict[str, Any], dict[str, Any]]  # What it is, as JSON, and its weights.

_KINDS = "timm's resnet18, 34, 50, 101 and 152, and Transformers' resnet, vit and dinov2"
_UNUSUAL = "use_swiglu_ffn", "downsample_in_first_stage", "downsample_in_bottleneck", "model_args"
_BATCH_NORM_EPSILON = 1e-5
_TRANSFORMER_LAYERS = {
    "norm_1": ("norm1", "layernorm_before"),
    "query": ("attention.attention.query",),
    "key": ("attention.attention.key",),
    "value": ("attention.attention.value",),
    "mixed": ("attention.output.dense",),
    "norm_2": ("norm2", "layernorm_after"),
    "wide": ("mlp.fc1", "intermediate.dense"),
    "narrow": ("mlp.fc2", "output.dense"),
}


def read_backbone(name: str, inputs: Inputs = "own") -> Backbone:
    """`name` is a folder, or else a model of the Hugging Face hub."""
    from safetensors import SafetensorError
    from safetensors.flax import load_file  # NumPy alone lacks bfloat16.

    folder = Path(name).expanduser()
    is_local = folder.is_dir()
    folder = folder if is_local else downloaded(name)
    try:
        config = json.loads((folder / "config.json").read_bytes())
        convert = _converter(config, name)
        known = read_inputs(folder, config, inputs) | {"commit": "" if is_local else folder.name}
        arrays = {
            re.sub(r"^(resnet|vit|dinov2)\.", "", key): np.asarray(x, np.float32)
            for key, x in load_file(folder / WEIGHTS).items()
        }
        about, weights = convert(arrays, config)
        return about | known, weights
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"Cannot read the backbone {name} ({error!r}). It needs a whole {WEIGHTS} and its "
            "config.json and, unless timm saved it, its preprocessor_config.json."
        ) from None


def _converter(config: dict[str, Any], name: str) -> Any:
    kind = config.get("architecture") or config.get("model_type")
    is_resnet = bool(re.fullmatch("resnet(18|34|50|101|152)?", str(kind)))
    usual = "relu" if is_resnet else "gelu"
    is_unusual = any(map(config.get, _UNUSUAL)) or config.get("hidden_act", usual) != usual
    if is_unusual or not (is_resnet or kind in ("vit", "dinov2")):
        raise InputError(
            f"The backbone {name} is of a kind ({kind}) that cannot be run. Those that can are the "
            f"usual forms of {_KINDS}. Or save its features, and use configs/em_features.py."
        )
    return _resnet if is_resnet else _transformer


def _resnet(arrays: Arrays, config: dict[str, Any]) -> Backbone:
    """Each batch norm is folded into its convolution."""
    weights: dict[str, Any] = collections.defaultdict(dict)
    for key in (key.removesuffix(".weight") for key, x in arrays.items() if x.ndim == 4):
        if "architecture" in config:
            norm = key.replace("conv", "bn").replace("downsample.0", "downsample.1")
            first = [1, 0, 1]
        else:
            norm, first = key.replace("convolution", "normalization"), [0, 0, 0]
        deviation = np.sqrt(arrays[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        scale = arrays[f"{norm}.weight"] / deviation
        layer = {
            "kernel": arrays[f"{key}.weight"].transpose(2, 3, 1, 0) * scale,
            "bias": arrays[f"{norm}.bias"] - scale * arrays[f"{norm}.running_mean"],
        }
        place = [int(n) - x for n, x in zip(re.findall(r"\d+", key), first, strict=False)]
        if len(place) < 2:
            weights["first"] = layer
        else:
            name = "shortcut" if re.search("downsample|shortcut", key) else str(place[2])
            weights[f"{place[0]}_{place[1]}"][name] = layer
    depths = [sum(name.startswith(f"{stage}_") for name in weights) for stage in range(4)]
    if "first" not in weights or len(weights) != 1 + sum(depths) or not any(depths):
        raise ValueError("its layers are not those of a ResNet")
    return {"network": "resnet", "depths": depths}, dict(weights)


def _transformer(arrays: Arrays, config: dict[str, Any]) -> Backbone:
    """DINOv2's scales are folded into the layers before them."""

    def layer(*keys: str, scale: Any = 1) -> Arrays:
        key = next((x for x in keys if f"{x}.weight" in arrays), keys[0])
        kernel = arrays[f"{key}.weight"]
        kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
        bias = arrays.get(f"{key}.bias", np.zeros(kernel.shape[-1], np.float32))
        return {"kernel": kernel * scale, "bias": bias * scale}

    places, depth = arrays["embeddings.position_embeddings"], config["num_hidden_layers"]
    side = math.isqrt(places.shape[1] - 1)
    weights: dict[str, Any] = {
        "first": layer("embeddings.patch_embeddings.projection"),
        "summary": arrays["embeddings.cls_token"] + places[:, :1],
        "places": places[:, 1:].reshape(1, side, side, -1),
        "last": layer("layernorm"),
    }
    for n in range(depth):
        prefix = f"encoder.layer.{n}."
        scales = {
            name: arrays.get(f"{prefix}layer_scale{k}.lambda1", 1)
            for k, name in ((1, "mixed"), (2, "narrow"))
        }
        weights[str(n)] = {
            name: layer(*(prefix + key for key in keys), scale=scales.get(name, 1))
            for name, keys in _TRANSFORMER_LAYERS.items()
        }
    about = {"depth": depth, "heads": config["num_attention_heads"]}
    return about | {"network": "transformer", "epsilon": config["layer_norm_eps"]}, weights
