import re
from pathlib import Path

import numpy as np
from PIL import Image

from scae_jax import data

DIGITS = data.load("digits").train.at_most(40)
PIXELS = DIGITS.images[..., 0]


def save(path, pixels, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def folder(root="set", classes=("cats", "dogs"), count=8, change=np.asarray):
    """Returns the files' names, in the order of `PIXELS`, which is also their sorted order."""
    names = [f"{classes[n * len(classes) // count]}/{n:02}.png".lstrip("/") for n in range(count)]
    for name, pixels in zip(names, PIXELS, strict=False):
        save(Path(root, name), change(pixels))
    return names


def load(path="set", **settings):
    return data.load(Path(path), **{"test_share": 0.0} | settings)


def assert_digits(dataset, count=8, tolerance=0):
    assert dataset.train.images.shape == (count, 28, 28, 1)
    assert np.abs(dataset.train.images[..., 0].astype(float) - PIXELS[:count]).mean() <= tolerance


def noise(number, shape=(6, 6)):
    return np.random.default_rng(number).integers(0, 256, shape, np.uint8)


def tree(folders, count=4, root="set"):
    """So many images in each of the folders, which spaces separate. No two have one name."""
    for place, name in enumerate(folders.split()):
        for number in range(place * count, (place + 1) * count):
            save(Path(root, name, f"{number}.png"), noise(number))


def splits(dataset):
    found = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
    found = {name: split for name, split in found.items() if split is not None}
    return {"train": dataset.train} if dataset.test is dataset.train else found


def sizes(dataset):
    return tuple(map(len, splits(dataset).values()))


def files(split):
    return split.attributes["file"].tolist()


def labels(dataset):
    """The training images' classes, by name."""
    if dataset.is_multi_label:
        return [{dataset.class_names[n] for n in np.flatnonzero(x)} for x in dataset.train.labels]
    return dataset.num_classes and [dataset.class_names[n] for n in dataset.train.labels]


def said(dataset):
    return "\n".join(map(str, dataset.notes))


def advice(error):
    """The fields of each reading that a refusal lists."""
    found = re.findall(r"^  data\.(\w+)=(\S+)", str(error.value), re.M)
    return [{name: int(x) if name == "channels" else x.strip("'")} for name, x in found]
