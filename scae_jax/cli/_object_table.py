"""Writes a CSV with a row for each object that a model finds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scae_jax._files.atomic import write_text
from scae_jax.data._own.manifest import as_csv
from scae_jax.data._resizing import Size
from scae_jax.runs._object_model import ObjectModel

_HEADINGS = ["file", "cluster", "score", "angle", "mirrored", "xmin", "ymin", "xmax", "ymax"]
_HEADINGS += [*(f"pose_{n}" for n in ("xx", "xy", "x", "yx", "yy", "y")), "height", "width", "mask"]


def write_objects(
    path: Path, model: ObjectModel, files: Sequence[str], levels: np.ndarray, sizes: Sequence[Size]
) -> None:
    """A mask is the lengths of its runs of 0 and 1 in turn, down each column, as in COCO."""
    rows = []
    for row, cluster, score, pose, angle, mirrored, box, mask, _ in model._detected(levels, sizes):
        changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
        runs = " ".join(map(str, np.diff([0, *changes, mask.size])))
        first = files[row], cluster, round(float(score), 4), round(float(angle), 1), int(mirrored)
        rows.append([*first, *box, *pose.ravel().round(2), *mask.shape, runs])
    write_text(path, as_csv({x: [row[n] for row in rows] for n, x in enumerate(_HEADINGS)}))
    print(f"Wrote {len(rows):,} objects to {path}.")
