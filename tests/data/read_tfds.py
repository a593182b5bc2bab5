"""Reads prepared data sets. Runs in a process with no network."""

import importlib.util
import shutil
from pathlib import Path

import pytest

from scae_jax import InputError, data
from tests import offline
from tests.data.prepare_tfds import pairs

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

    with pytest.raises(InputError, match="image_size"):
        data.load("tfds:uneven", root)
    read = data.load("tfds:uneven", root, image_size=16)
    assert (read.train.images.shape, len(read.test), read.test.labels) == ((13, 16, 16, 1), 1, None)
    if not importlib.util.find_spec("tensorflow"):
        with pytest.raises(InputError, match="needs TensorFlow"):
            data.load("tfds:unprepared", root)
    print("Read them all.")
