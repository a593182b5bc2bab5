"""Any image data set of TensorFlow Datasets. Only preparing one needs TensorFlow."""

import contextlib
import importlib.util
import io
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grain
import numpy as np
import tensorflow_datasets as tfds
from PIL import Image
from tqdm.auto import tqdm

from scae_jax import InputError
from scae_jax.data._config import CustomDataConfig, Reading
from scae_jax.data._dataset import Dataset, Source, Split
from scae_jax.data._fitting import fitted_to, prepare_all
from scae_jax.data._own.decoding import decode, size_of
from scae_jax.data._own.images import Spool
from scae_jax.data._own.names import TEST, TRAIN, VALIDATION, some, splits_of
from scae_jax.data._preparation import Preparation
from scae_jax.data._resizing import Pixels, resized


def load_tfds(name: str, data_dir: Path, config: CustomDataConfig) -> Dataset:
    builder = _find_prepared(name, data_dir) or _prepare(name, data_dir / "tensorflow_datasets")
    name, info, reading = f"tfds:{name}", builder.info, Reading(config)
    image_key = _feature_key(info, tfds.features.Image, "image")
    label_key = _feature_key(info, tfds.features.ClassLabel, "label")
    if image_key is None:
        raise InputError(f"{name} has no image among {list(info.features)}.")
    labels = _choose_splits(builder, label_key, reading)
    counts = [info.splits[split].num_examples for split in labels]

    feature, side = info.features[image_key], config.image_size
    encoded = (example[image_key] for split in labels for example in _examples(builder, split))
    batches = Spool(_decoded(encoded, side, feature.np_dtype == np.float32, name))
    if side:
        reading.say(f"The central square of each image is scaled to {side}x{side}.")
    channels = feature.shape[-1] if feature.shape[-1] in (1, 3) else 0
    height, width = next(iter(batches)).values.shape[1:3]
    start = Preparation((height, width, channels), crops=bool(side))
    preparation = fitted_to(batches, np.arange(counts[0]), start, reading)
    images = np.split(prepare_all(batches, sum(counts), preparation), counts[:1])
    read = {
        key: Split(own, labels[key], is_negative=preparation.is_negative)
        for key, own in zip(labels, images, strict=False)
    }
    train, *others = read.values()
    if not others:
        reading.say(f"{name} has no labelled test split: a tenth is held out as one.")
    train, test = (train, others[0]) if others else train.divide(max(1, len(train) // 10))

    sources = tuple(
        Source.of(f"{info.full_name}:{key}", split.images) for key, split in read.items()
    )
    classes = 0 if train.labels is None else info.features[label_key].num_classes
    notes = tuple(reading.notes)
    return Dataset(train, test, classes, sources, notes=notes, preparation=preparation)


def _decoded(encoded: Iterator[bytes], side: int, is_float: bool, name: str) -> Iterator[Pixels]:
    first = None
    for row, data in enumerate(encoded):
        try:
            own = size_of(data)
            size, first = (side, side) if side else own, first or own
            if is_float:  # TFDS stores the four bytes of a float as RGBA.
                values = np.array(Image.open(io.BytesIO(data))).view(np.float32)
                yield Pixels(resized(values[None], size, crop=True))
            else:
                yield decode(data, size, crop=True, upright=False)
        except Exception as error:  # Each decoder fails in its own way.
            raise InputError(f"Cannot decode image {row} of {name}: {error}.") from None
        if not side and own != first:
            raise InputError(
                f"The images of {name} differ in size ({first} and {own}). Choose one with "
                "--config.data.image_size=32."
            )


def _choose_splits(
    builder: Any, label_key: str | None, reading: Reading
) -> dict[str, np.ndarray | None]:
    """The labels of the split to train on, and of the one to score if there is one."""
    splits = list(builder.info.splits)
    kinds = splits_of(splits)

    def called(kind: str) -> list[str]:
        return [kind] if kind in splits else [name for name in splits if kinds.get(name) == kind]

    train = (called(TRAIN) or splits)[0]
    chosen = {train: _labels(builder, train, label_key)}
    for split in (name for name in called(TEST) + called(VALIDATION) if name != train):
        labels = _labels(builder, split, label_key)
        if (labels is None) <= (chosen[train] is None):  # Some test labels are withheld.
            chosen[split] = labels
            break
    unused = [split for split in splits if split not in chosen]
    reading.say(f"The splits read are {some(chosen)}{f', and not {some(unused)}' * bool(unused)}.")
    return chosen


def _labels(builder: Any, split: str, key: str | None) -> np.ndarray | None:
    if key is None:
        return None
    labels = np.array([example[key] for example in _examples(builder, split)], np.int32)
    return labels if (labels >= 0).all() else None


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
    # Else it takes nearly all of a GPU's memory, and keeps it. A user's own program may have begun.
    with contextlib.suppress(RuntimeError):
        importlib.import_module("tensorflow").config.set_visible_devices([], "GPU")
    # TFDS installs array_record only on Linux.
    file_format = "array_record" if importlib.util.find_spec("array_record") else "tfrecord"
    try:
        builder = tfds.builder(name, data_dir=root, file_format=file_format)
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
    """With their images still encoded."""
    features, count, read = builder.info.features, builder.info.splits[split].num_examples, 0
    images = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    decoders = {key: tfds.decode.SkipDecoding() for key in images}
    try:
        if builder.info.file_format == tfds.core.FileFormat.TFRECORD:
            # TFDS reads its default format only through TensorFlow.
            paths = map(str, builder.info.splits[split].filepaths)
            records = (r for path in paths for r in grain.experimental.TFRecordIterDataset(path))
            examples = (features.deserialize_example_np(r, decoders=decoders) for r in records)
        else:
            examples = builder.as_data_source(split=split, decoders=decoders)
        for example in tqdm(examples, split, count, leave=False, disable=None):
            if (read := read + 1) > count:
                break
            yield example
        if read != count:
            raise OSError(f"it does not have its {count} examples")
    except ImportError:
        raise InputError(
            f"{builder.data_dir} is in the array_record format, whose library runs only on Linux. "
            "Delete it, so that it is prepared again as TFRecord files."
        ) from None
    except Exception as error:  # The files' readers and the parser fail in their own ways.
        reason = textwrap.shorten(str(error), 400)  # Grain quotes all of a truncated record.
        raise InputError(
            f"Cannot read the {split} split in {builder.data_dir}: {reason}. Prepare it again."
        ) from None
