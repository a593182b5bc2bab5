"""The true objects of scenes, from arrays, COCO or YOLO. They only score a run."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from scae_jax import InputError
from scae_jax.data._own.array_files import ARRAYS, open_arrays
from scae_jax.data._own.names import SPLITS, TRAIN, splits_of, take_split

_COCO = b"\0*".join(bytes([x]) for x in b'"annotations"')  # In any encoding of JSON.


class Annotation(NamedTuple):
    boxes: np.ndarray  # [n, 4]: xmin, ymin, xmax, ymax, in pixels.
    classes: list[Any]  # Empty, if they are unknown.
    owners: Callable[[], np.ndarray] | None = None  # [H, W]: each pixel's object from 1, or 0.


def read_annotations(path: str, sizes: dict[str, np.ndarray]) -> dict[str, Annotation]:
    """Those at a file or under a folder, for the files or rows that have these heights and widths.

    >>> np.savez("truth.npz", boxes=[[[1, 2, 5, 6], [-1, -1, -1, -1]]], classes=[[7, -1]])
    >>> read_annotations("truth.npz", {"0": np.array([8, 8])})["0"].classes
    [7]
    """
    source, found = Path(path).expanduser(), dict[str, Annotation]()
    files = sorted(x for x in source.rglob("[!.]*.[jJ][sS][oO][nN]") if x.is_file())
    for file in [source, *files]:
        try:
            if file.is_dir():
                found |= _yolo(file, sizes)
            elif file.suffix.lower() == ".json":
                found |= _coco(file, sizes)
            elif file.suffix.lower() in ARRAYS:
                found |= {row: x for row, x in _arrays(open_arrays(file)) if row in sizes}
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(
                f"Cannot read the boxes or masks of {file} ({type(error).__name__}: {error}). Mend "
                "them, or move them away."
            ) from None
    return found


def _arrays(arrays: dict[str, np.ndarray]) -> Iterator[tuple[str, Annotation]]:
    """Rows count on through the splits, as those of the images do."""
    splits, first = splits_of(arrays), 0
    for split in SPLITS:
        keys = (
            x for x in arrays if splits.get(x, "" if TRAIN in splits.values() else TRAIN) == split
        )
        own = {take_split(x)[1]: arrays[x] for x in keys}
        count = len(max(own.values(), key=np.size, default=()))
        for row in range(count if {"boxes", "masks"} & own.keys() else 0):
            owners = own["masks"][row].astype(int).squeeze() if "masks" in own else None
            boxes = own["boxes"][row] if "boxes" in own else _boxes_of(owners)
            if boxes.shape[1:] != (4,):
                raise ValueError("boxes must be [N, n, 4], and masks [N, H, W]")
            rows = np.flatnonzero(_checked(boxes[:, 2:] - boxes[:, :2], 0).all(axis=1))
            classes = own["classes"][row][rows].tolist() if "classes" in own else []
            yield str(first + row), Annotation(boxes[rows], classes, getattr(owners, "copy", None))
        first += count


def _boxes_of(owners: Any) -> np.ndarray:
    spans = (x or (slice(0, 0),) * 2 for x in ndimage.find_objects(owners))
    return np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in spans], (-1, 4))


def _coco(file: Path, sizes: dict[str, np.ndarray]) -> dict[str, Annotation]:
    stored, found = json.loads(x) if re.search(_COCO, x := file.read_bytes()) else None, {}
    if not isinstance(stored, dict) or "images" not in stored or "annotations" not in stored:
        return {}
    names = {x["id"]: str(x["name"]).strip() for x in stored.get("categories", ())}
    objects: dict[Any, list[Any]] = {x["id"]: [] for x in stored["images"]}
    for own in stored["annotations"]:
        objects[own["image_id"]] += [own] * (not own.get("iscrowd"))
    if any("score" in x for x in stored["annotations"]):  # They are a model's answers.
        return {}
    ends: dict[str, list[str]] = {}
    for name in sizes:
        ends.setdefault(Path(name).name, []).append(name)
    for image in stored["images"]:
        given = Path(image["file_name"].replace("\\", "/"))
        alike, own = ends.get(given.name, []), objects[image["id"]]
        for clue in given.as_posix(), (file.parent / given).as_posix():
            alike = [x for x in alike if f"/{clue}".endswith(f"/{x}")] or alike
        alike = [x for x in alike if take_split(x)[0] == take_split(file.stem)[0]] or alike
        if len(alike) > 1:
            raise ValueError(f"its {given} may be {' or '.join(alike[:2])}; give it its folder")
        boxes = _checked(np.array([x["bbox"] for x in own], float).reshape(len(own), 4))
        classes = [names.get(x["category_id"], x["category_id"]) for x in own]
        for name in alike:
            owners = _painter(own, sizes[name]) if all(x.get("segmentation") for x in own) else None
            found[name] = Annotation(
                boxes + np.hstack([0 * boxes[:, :2], boxes[:, :2]]), classes, owners
            )
    return found


def _painter(objects: list[Any], size: np.ndarray) -> Callable[[], np.ndarray]:
    def owners() -> np.ndarray:
        from pycocotools import mask

        painted = np.zeros(size, int)
        for number, own in enumerate((x["segmentation"] for x in objects), 1):
            is_packed = isinstance(own, dict) and isinstance(own["counts"], str)
            drawn = mask.decode(own if is_packed else mask.frPyObjects(own, *size.tolist()))
            painted[drawn.reshape(*size, -1).any(axis=2)] = number
        return painted

    return owners


def _yolo(folder: Path, sizes: dict[str, np.ndarray]) -> dict[str, Annotation]:
    """A line is a class and a box or an outline. An image without a file has no objects."""
    found, has_any = {}, False
    for name, size in sizes.items():
        text = Path(name).with_suffix(".txt")
        apart = Path(*("labels" if x == "images" else x for x in (folder / text).parts))
        files = [x for x in (apart, folder / text, folder / "labels" / text) if x.is_file()]
        rows = [x.split() for file in files[:1] for x in file.read_text("utf-8-sig").splitlines()]
        boxes, has_any = [], has_any or bool(files)
        for row in filter(None, rows):
            points = _checked(np.array(row[1:], float)).reshape(-1, 2)
            if len(points) < 2 or points.max() > 1.5:
                raise ValueError(f"{files[0]} must have a class, and then shares from 0 to 1")
            points = points[0] + points[1] * [[-0.5], [0.5]] if len(points) == 2 else points
            boxes.append(
                np.hstack([points.min(axis=0), points.max(axis=0)]) * np.tile(size[::-1], 2)
            )
        found[name] = Annotation(np.reshape(boxes, (-1, 4)), [int(float(x[0])) for x in rows if x])
    return found if has_any else {}


def _checked(numbers: np.ndarray, least: float = -np.inf) -> np.ndarray:
    if not (np.isfinite(numbers) & (numbers >= least)).all():
        raise ValueError("a box has no finite place or size; arrays hold xmin, ymin, xmax, ymax")
    return numbers
