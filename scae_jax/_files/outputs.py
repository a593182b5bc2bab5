"""Writes the small files that commands end with, each whole or not at all."""

import io
import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scae_jax._files.atomic import write_bytes, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = Iterator[tuple[str, "Figure"]]  # By name, each drawn when it is asked for.

RESULTS_VERSION = 1
_MAKER = {"Software": "scae-jax"}  # By which a command knows that it may replace a figure.


def as_png(figure: "Figure") -> bytes:
    png = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # A user's names may lack glyphs, or room.
        figure.savefig(png, format="png", dpi=110, bbox_inches="tight", metadata=_MAKER)
    return png.getvalue()


def save_figure(path: Path, figure: "Figure") -> bytes:
    """Returns the PNG that it wrote."""
    png = as_png(figure)
    write_bytes(path, png)
    return png


def write_json(path: Path, values: Mapping[str, Any], version: int = RESULTS_VERSION) -> None:
    text = json.dumps({"format_version": version, **values}, indent=2, default=lambda x: x.tolist())
    write_text(path, text + "\n")
