"""Reads prepared data sets. Runs in a process with no network."""

import importlib.util
import io
import json
import shutil
import struct
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from scae_jax import InputError, data
from tests import offline
from tests.data.prepare_tfds import pairs


def encoded(pixels, mode=None, kind="png"):
    file, image = io.BytesIO(), Image.fromarray(pixels)
    (image.convert("RGB").convert(mode) if mode else image).save(file, kind, quality=100)
    return file.getvalue()


def rewritten(root, encode, dtype, channels):
    """The TFRecord set, with its images stored in another way."""
    from tensorflow_datasets.proto import tf_example_pb2

    folder = root / "tfrecord" / "1.0.0"
    for split, own in {"train": pairs()[:10], "test": pairs()[10:]}.items():
        with next(folder.glob(f"*-{split}.*")).open("wb") as file:
            for image, label in own:
                example = tf_example_pb2.Example()
                example.features.feature["picture"].bytes_list.value.append(encode(image[..., 0]))
                example.features.feature["digit"].int64_list.value.append(label)
                record = example.SerializeToString()
                file.write(struct.pack("<QI", len(record), 0) + record + bytes(4))
    features = json.loads((folder / "features.json").read_text())
    image = features["featuresDict"]["features"]["picture"]["image"]
    image["dtype"], image["shape"]["dimensions"][2] = dtype, str(channels)
    (folder / "features.json").write_text(json.dumps(features))
    return data.load("tfds:tfrecord", root)


FORMS = [  # How an image is encoded; its declared type and channels; the mean error allowed.
    (lambda x: encoded(np.dstack([np.full_like(x, 255)] * 3 + [x])), "uint8", 4, 0),
    (lambda x: encoded(x, "RGBA"), "uint8", 3, 0),
    (lambda x: encoded(x, "CMYK", "jpeg"), "uint8", 3, 1),
    (lambda x: encoded(x.astype(np.uint16) * 257), "uint16", 1, 0),
    (lambda x: encoded(x.astype(np.uint16) * 16), "uint16", 1, 1),
    (lambda x: encoded(np.float32(x[..., None] / 255).view(np.uint8)), "float32", 1, 0),
    (lambda x: encoded(x // 128), "uint8", 1, 10),
]

if __name__ == "__main__":
    offline.forbid_other_hosts()
    root = Path(shutil.copytree(Path(__file__).parent / "prepared", "prepared"))
    for name in ("array_record", "tfrecord"):
        read = data.load(f"tfds:{name}", root)
        assert read.num_classes == 10
        for split, wanted in ((read.train, pairs()[:10]), (read.test, pairs()[10:])):
            found = sorted(
                (x.tobytes(), y) for x, y in zip(split.images, split.labels, strict=True)
            )
            assert found == sorted((x.tobytes(), y) for x, y in wanted)

        (shard,) = root.glob(f"{name}/*/*-test.*")
        shard.write_bytes(shard.read_bytes()[:-500])
        with pytest.raises(InputError, match="Cannot read the test split"):
            data.load(f"tfds:{name}", root)

    # Cut in a record's header, in its data, and in its checksum; and cut between records.
    whole = (Path(__file__).parent / "prepared" / shard.relative_to(root)).read_bytes()
    end = struct.unpack_from("<Q", whole)[0] + 16
    for length in (5, end - 5, len(whole) - 1, end):
        shard.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"Cannot read the test split.{,300}$"):
            data.load("tfds:tfrecord", root)

    for encode, dtype, channels, tolerance in FORMS:
        images = rewritten(root, encode, dtype, channels).train.images
        assert images.shape == (10, 28, 28, 3 if channels == 3 else 1)
        assert np.abs(images - np.array([x for x, _ in pairs()[:10]], int)).mean() <= tolerance
    assert data.load("tfds:tfrecord", root, value_range="0..5").train.images.max() == 51

    with pytest.raises(InputError, match="image_size"):
        data.load("tfds:uneven", root)
    read = data.load("tfds:uneven", root, image_size=16)
    assert (read.train.images.shape, len(read.test), read.test.labels) == ((13, 16, 16, 1), 1, None)
    if not importlib.util.find_spec("tensorflow"):
        with pytest.raises(InputError, match="needs TensorFlow"):
            data.load("tfds:unprepared", root)

    def builder(*_, **__):
        raise ValueError(f"began after {tensorflow.config.set_visible_devices.call_args}")

    tensorflow = mock.Mock(__spec__=mock.Mock())
    with (
        mock.patch.dict("sys.modules", tensorflow=tensorflow),
        mock.patch("tensorflow_datasets.builder", builder),
        pytest.raises(InputError, match=r"began after call\(\[\], 'GPU'\)"),
    ):
        data.load("tfds:unprepared", root)
    print("Read them all.")
