"""Has TFDS prepare the shipped digits, then reads them back. Runs in a process with no network."""

import sys
from pathlib import Path

import numpy as np
import pytest

from scae_jax import InputError, data
from tests import offline


def prepare(tfds, root, name, splits, file_format, shape=(28, 28, 1), labelled=True):
    features = {"picture": tfds.features.Image(shape=shape)}
    features |= {"digit": tfds.features.ClassLabel(num_classes=10)} if labelled else {}

    def examples(pairs):
        for key, (image, label) in enumerate(pairs):
            yield key, {"picture": image} | ({"digit": label} if labelled else {})

    class Prepared(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")
        pkg_dir_path = Path(__file__).parent

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {split: examples(pairs) for split, pairs in splits.items()}

        _generate_examples = examples

    Prepared.name = name
    Prepared(data_dir=root, file_format=file_format).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def main(root):
    offline.forbid_other_hosts()
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    digits = data.load("digits").train.at_most(50)
    pairs = list(zip(digits.images, digits.labels, strict=True))
    for file_format in sys.argv[2:]:
        prepare(tfds, root, file_format, {"train": pairs[:40], "test": pairs[40:]}, file_format)
        read = data.load(f"tfds:{file_format}", root)
        assert read.num_classes == 10
        for split, wanted in ((read.train, pairs[:40]), (read.test, pairs[40:])):
            found = zip(map(np.ndarray.tobytes, split.images), split.labels, strict=True)
            assert sorted(found) == sorted((image.tobytes(), label) for image, label in wanted)

        (shard,) = root.glob(f"{file_format}/*/*-test.*")
        shard.write_bytes(shard.read_bytes()[:-500])
        with pytest.raises(InputError, match="Cannot read the test split"):
            data.load(f"tfds:{file_format}", root)

    uneven = [(image[n % 3 :], label) for n, (image, label) in enumerate(pairs)]
    prepare(tfds, root, "uneven", {"train": uneven}, "array_record", (None, None, 1), False)
    with pytest.raises(InputError, match="image_size"):
        data.load("tfds:uneven", root)
    read = data.load("tfds:uneven", root, image_size=16)
    assert (read.train.images.shape, len(read.test), read.test.labels) == ((45, 16, 16, 1), 5, None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
