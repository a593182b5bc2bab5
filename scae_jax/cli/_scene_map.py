"""The map of a scene's classes, as a PNG that is both a picture and an array of labels."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from scae_jax._files.atomic import replacing

_KEY, _VERSION = "scae-jax map", 1


def write_map(path: Path, columns: np.ndarray, classes: np.ndarray) -> None:
    """A pixel's value is its class, if those are small numbers; else that class's place, from 1.

    The column -1 is a pixel without data. It is 0, or if that is a class, one above the highest.
    """
    from matplotlib import colormaps  # Slow to import.

    are_small = classes.dtype.kind == "i" and classes.min() >= 0 and classes.max() < 2**16 - 1
    values = classes if are_small else np.arange(len(classes)) + 1
    none = values.max() + 1 if 0 in values else 0
    pixels = np.append(values, none)[columns]
    is_bytes = max(values.max(), pixels.max()) < 256
    image = Image.fromarray(pixels.astype(np.uint8 if is_bytes else np.uint16))
    if image.mode == "L":
        colours = np.zeros((256, 3), np.uint8)
        colours[values] = colormaps["tab20"](np.arange(len(values)) % 20, bytes=True)[:, :3]
        image.putpalette(colours.tobytes())
    about = PngImagePlugin.PngInfo()
    names = dict(zip(values.tolist(), classes.tolist(), strict=True))
    about.add_text(_KEY, json.dumps({"format_version": _VERSION, "classes": names}))
    with replacing(path) as file:
        image.save(file, "PNG", pnginfo=about)
