"""Sets that stand in for a user's photographs. They are the same on every run."""

import dataclasses
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from experiments._scene_sets import scene_sets
from scae_jax import data
from scae_jax.cli import output_file


def write_sets(folder: Path, data_dir: str | None) -> None:
    mnist, toys = data.load("mnist", data_dir), data.load("smallnorb", data_dir)
    sets = {
        "tinted_mnist": [
            on_tinted_paper(split, seed)
            for seed, split in enumerate((mnist.train.at_most(10_000), mnist.test.at_most(2000)))
        ],
        "turned_mnist": [
            turned(mnist.train.at_most(10_000), 0),
            turned(mnist.test.at_most(2000), 1),
        ],
        "long_tail": [long_tailed(mnist.train, 2000), long_tailed(mnist.test, 900)],
        "smallnorb_left": [_left(toys.train.at_most(10_000)), _left(toys.test.at_most(2000))],
        "smallnorb_2000": [_left(toys.train.at_most(2000)), _left(toys.test.at_most(2000))],
        "discs": [discs(1000, 0), discs(500, 1)],
    }
    named = {
        name: [{"x": x.images, "y": np.asarray(x.labels)} for x in splits]
        for name, splits in sets.items()
    }
    for name, (train, test) in (named | scene_sets(mnist)).items():
        both: dict[str, Any] = {f"{key}_train": x for key, x in train.items()}
        both |= {f"{key}_test": x for key, x in test.items()}
        np.savez_compressed(arrays := io.BytesIO(), **both)
        path = output_file(folder / f"{name}.npz", replaces=arrays.getvalue())
        path.write_bytes(arrays.getvalue())
        print(f"Wrote {path}.")


def on_tinted_paper(split: data.Split, seed: int) -> data.Split:
    """Each digit in a dark ink of its own, on a light paper of its own, lit from one side."""
    random, (count, height, width, _) = np.random.RandomState(seed), split.images.shape
    paper = random.uniform(0.55, 1, (count, 1, 1, 3))
    ink = random.uniform(0, 0.35, paper.shape)
    down, across = random.uniform(-0.15, 0.15, (2, count, 1, 1, 1))
    y, x = np.linspace(-1, 1, height)[:, None, None], np.linspace(-1, 1, width)[:, None]
    light = 1 - np.abs(down) - np.abs(across) + down * y + across * x
    images = light * (paper + (ink - paper) * (split.images / 255))
    return dataclasses.replace(split, images=np.rint(255 * images).astype(np.uint8))


def turned(split: data.Split, seed: int) -> data.Split:
    """Each digit at any angle, and a little off the middle of a 50x50 canvas."""
    random = np.random.RandomState(seed)
    angles, shifts = random.uniform(0, 360, len(split)), random.normal(0, 5, (len(split), 2))
    canvases = map(Image.fromarray, np.pad(split.images[..., 0], [(0, 0), (11, 11), (11, 11)]))
    images = [
        canvas.rotate(angle, Image.Resampling.BILINEAR, translate=tuple(shift))
        for canvas, angle, shift in zip(canvases, angles, shifts.clip(-11, 11), strict=True)
    ]
    return data.Split(np.array(images)[..., None], split.labels, {"angle": angles})


def long_tailed(split: data.Split, most: int) -> data.Split:
    """So many zeros, a twentieth as many nines, and the digits between in even ratios."""
    counts = np.geomspace(most, most / 20, 10).round().astype(int)
    rows = [np.flatnonzero(split.labels == digit)[:n] for digit, n in enumerate(counts)]
    return split.take(np.sort(np.concatenate(rows)))


def discs(count: int, seed: int) -> data.Split:
    """Class 0 is a plain disc. The others are dimmer, redder, smaller, or have a small mark."""
    random, labels = np.random.RandomState(seed), np.arange(count, dtype=np.int32) % 5
    images, (y, x) = np.zeros((count, 64, 64, 3)), np.indices((64, 64))
    for image, label in zip(images, labels, strict=True):
        centre, radius = random.randint(24, 40, 2), random.uniform(13, 15) - 4 * (label == 3)
        colour = np.array([200, 130 - 40 * (label == 2), 90]) * random.uniform(0.8, 1.1)
        image[np.hypot(y - centre[0], x - centre[1]) < radius] = colour * (0.6 if label == 1 else 1)
        top, left = centre + random.randint(-7, 5, 2)
        image[top : top + 3, left : left + 3] *= 0.3 if label == 4 else 1
    noisy = images + random.normal(20, 8, images.shape)
    return data.Split(noisy.clip(0, 255).astype(np.uint8), labels)


def _left(split: data.Split) -> data.Split:
    return dataclasses.replace(split, images=split.images[..., :1])
