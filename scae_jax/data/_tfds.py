"""Any image data set of TensorFlow Datasets. Only preparing one needs TensorFlow."""

import importlib.util
import logging
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image, ImageOps
from tqdm.auto import tqdm

from scae_jax._errors import InputError
from scae_jax.data import _storage
from scae_jax.data._dataset import Dataset, Source, Split

_log = logging.getLogger(__name__)


def load_tfds(name: str, data_dir: Path, image_size: int) -> Dataset:
    builder = _find_prepared(name, data_dir) or _prepare(name, data_dir / "tensorflow_datasets")
    image_key = _feature_key(builder.info, tfds.features.Image, "image")
    label_key = _feature_key(builder.info, tfds.features.ClassLabel, "label")
    if image_key is None:
        raise InputError(f"tfds:{name} has no image among {list(builder.info.features)}.")

    splits = list(builder.info.splits)
    train_name = "train" if "train" in splits else splits[0]
    read = {train_name: _read_split(builder, train_name, image_key, label_key, image_size)}
    train = read[train_name]
    for candidate in ("test", "validation"):
        if candidate in splits and candidate != train_name:
            test = _read_split(builder, candidate, image_key, label_key, image_size)
            if (test.labels is None) <= (train.labels is None):  # Some test labels are withheld.
                read[candidate] = test
                break
    else:
        _log.info("tfds:%s has no labelled test split: a tenth is held out as one.", name)
        train, test = train.divide(max(1, len(train) // 10))
    if train.images.shape[1:] != test.images.shape[1:]:
        raise _sizes_differ(builder, train.images.shape[1:], test.images.shape[1:])

    sources = tuple(
        Source(f"{builder.info.full_name}:{key}", _storage.sha256(split.images), None)
        for key, split in read.items()
    )
    classes = 0 if train.labels is None else builder.info.features[label_key].num_classes
    return Dataset(train, test, classes, sources)


def _find_prepared(name: str, data_dir: Path) -> Any:
    usual = Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    for root in (data_dir / "tensorflow_datasets", data_dir, usual):
        try:
            return tfds.core.read_only_builder.builder_from_files(name, data_dir=root)
        except tfds.core.DatasetNotFoundError:
            continue
        except ValueError as error:
            raise InputError(f"Cannot open tfds:{name}: {error}") from None
    return None


def _prepare(name: str, root: Path) -> Any:
    if importlib.util.find_spec("tensorflow") is None:
        raise InputError(
            f"tfds:{name} is not prepared in {root}, and preparing it needs TensorFlow. Install "
            "this project with its tfds extra, or copy a prepared data set there."
        )
    try:
        builder = tfds.builder(name, data_dir=root, file_format="array_record")
        builder.download_and_prepare()
    except Exception as error:  # Each data set's own code runs here.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not prepare tfds:{name} in {root}: {reason}") from error
    return builder


def _feature_key(info: Any, kind: type, usual: str) -> str | None:
    keys = [key for key, feature in info.features.items() if isinstance(feature, kind)]
    preferred = [key for key in (*(info.supervised_keys or ()), usual) if key in keys]
    return next(iter(preferred + keys), None)


def _examples(builder: Any, split: str) -> Iterator[dict[str, Any]]:
    if builder.info.file_format == tfds.core.FileFormat.TFRECORD:
        for path in builder.info.splits[split].filepaths:
            yield from map(builder.info.features.deserialize_example_np, _tfrecords(Path(path)))
    else:
        yield from builder.as_data_source(split=split)


def _tfrecords(path: Path) -> Iterator[bytes]:
    """TFDS reads its default format only through TensorFlow, but the framing is simple."""
    with path.open("rb") as file:
        while len(header := file.read(12)) == 12:
            length, _ = struct.unpack("<QI", header)
            if file.tell() + length + 4 > path.stat().st_size:
                raise OSError(f"{path} is truncated")
            yield file.read(length + 4)[:length]


def _read_split(
    builder: Any, split: str, image_key: str, label_key: str | None, size: int
) -> Split:
    count = builder.info.splits[split].num_examples
    images, labels, filled = np.empty(0, np.uint8), np.full(count, -1, np.int32), 0
    try:
        for example in tqdm(_examples(builder, split), split, count, leave=False, disable=None):
            image = _resize(_to_uint8(example[image_key]), size)
            if filled == 0:
                images = _storage.allocate((count, *image.shape))
            if image.shape != images.shape[1:]:
                raise _sizes_differ(builder, images.shape[1:], image.shape)
            images[filled] = image
            labels[filled] = example[label_key] if label_key else -1
            filled += 1
        if filled < count:
            raise OSError(f"it is truncated after {filled} of {count} examples")
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot read the {split} split in {builder.data_dir}: {error}. Prepare it again."
        ) from None
    return Split(images, labels if (labels >= 0).all() else None)


def _sizes_differ(builder: Any, one: tuple[int, ...], other: tuple[int, ...]) -> InputError:
    return InputError(
        f"The images of tfds:{builder.name} differ in shape ({one} and {other}). Choose one size "
        "with --config.data.image_size=32."
    )


def _to_uint8(image: np.ndarray) -> np.ndarray:
    if image.dtype == np.uint8:
        return image
    brightest = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1.0
    return np.asarray(np.rint(np.clip(image / brightest, 0, 1) * 255), np.uint8)


def _resize(image: np.ndarray, size: int) -> np.ndarray:
    """The central square, scaled to `size`; the image itself if that is 0."""
    if not size:
        return image
    planes = (Image.fromarray(plane) for plane in np.moveaxis(image, -1, 0))
    return np.stack([np.asarray(ImageOps.fit(plane, (size, size))) for plane in planes], axis=-1)
