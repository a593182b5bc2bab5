"""Writes the objects that a model finds: as a CSV, as COCO's JSON, and outlined in pictures."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scae_jax._files.atomic import write_bytes, write_text
from scae_jax._files.outputs import as_png
from scae_jax.cli._command import output_file
from scae_jax.data._own.manifest import as_csv
from scae_jax.data._resizing import Size
from scae_jax.runs._detections import Detections

_HEADINGS = ["file", "cluster", "score", "angle", "mirrored", "xmin", "ymin", "xmax", "ymax"]
_HEADINGS += [*(f"pose_{n}" for n in ("xx", "xy", "x", "yx", "yy", "y")), "height", "width", "mask"]
_COCO_INFO = {"description": "scae-jax objects", "format_version": 1}


def write_objects(
    path: Path, found: Detections, files: Sequence[str], sizes: Sequence[Size], names: list[Any]
) -> None:
    """A mask is the lengths of its runs of 0 and 1 in turn, down each column, as in COCO."""
    rows, annotations = [], []
    for n, (image, cluster) in enumerate(zip(found.image.tolist(), found.cluster, strict=True)):
        box, pose, size = found.box[n].tolist(), found.pose[n].astype(float).round(2), sizes[image]
        across, down = np.nonzero(found.inside[n].T)
        places = (across + box[0]) * size[0] + down + box[1]
        changes = np.setxor1d(places, places + 1, assume_unique=True)
        runs = np.diff([0, *changes, size[0] * size[1]]).tolist()
        own = {"score": round(float(found.score[n]), 4), "angle": round(float(found.angle[n]), 1)}
        own["mirrored"] = int(found.mirrored[n])
        mask = " ".join(map(str, runs))
        rows.append([files[image], cluster, *own.values(), *box, *pose.ravel(), *size, mask])
        numbers = {"id": n + 1, "image_id": image + 1, "category_id": names.index(cluster) + 1}
        shape = {"bbox": [*box[:2], *found.inside[n].shape[::-1]], "area": len(places)}
        shape |= {"segmentation": {"size": size, "counts": runs}, "pose": pose.tolist()}
        annotations.append(numbers | shape | own | {"iscrowd": 0})
    text = as_csv({x: [row[n] for row in rows] for n, x in enumerate(_HEADINGS)})
    if path.suffix.lower() == ".json":
        images = [
            {"id": n, "file_name": file, "height": height, "width": width}
            for n, (file, (height, width)) in enumerate(zip(files, sizes, strict=True), 1)
        ]
        categories = [{"id": n, "name": str(name)} for n, name in enumerate(names, 1)]
        parts = {"images": images, "categories": categories, "annotations": annotations}
        text = json.dumps({"info": _COCO_INFO, **parts})
    write_text(path, text)
    print(f"Wrote {len(rows):,} objects to {path}.")


def write_pictures(
    folder: Path, found: Detections, files: Sequence[str], images: Iterable[np.ndarray]
) -> None:
    from scae_jax.plots import scenes

    names = (f"{n}_{Path(file).stem[-100:]}.png" for n, file in enumerate(files))
    paths = [output_file(folder / name, replaces="figure") for name in names]
    for number, (path, image) in enumerate(zip(paths, images, strict=True)):
        rows = range(*np.searchsorted(found.image, [number, number + 1]))
        objects = [(found.cluster[n], found.box[n], found.inside[n]) for n in rows]
        write_bytes(path, as_png(scenes([(image, objects)])))
    print(f"Wrote {len(paths):,} pictures to {folder}.")


def counts_by_image(found: Detections, images: int, names: list[Any]) -> dict[str, Any]:
    """The columns for scenes: the clusters from the left, their least score, and counts."""
    ends = np.searchsorted(found.image, np.arange(1, images))
    clusters, scores = np.split(found.cluster, ends), np.split(found.score, ends)
    return {
        "prediction": [";".join(map(str, x)) for x in clusters],
        "confidence": [f"{x.min():.4f}" if len(x) else "" for x in scores],
        "count": list(map(len, clusters)),
    } | {f"count_{name}": [list(x).count(name) for x in clusters] for name in names}
