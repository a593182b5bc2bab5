"""Scenes of several objects, with their masks and classes. They are the same on every run."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from scae_jax import data

Scene = tuple[np.ndarray, np.ndarray, np.ndarray]  # Its image, each pixel's object, their classes.
Random = np.random.RandomState

_PIECES = "1111", "11 11", "111 010", "111 100", "110 011"
_BLOCK = np.pad(np.full((3, 3), 0.8), 1, constant_values=(1, 0.55))
_COLOURS = [x for x in itertools.product((0, 255), repeat=3) if len(set(x)) == 2]


def scene_sets(mnist: data.Dataset) -> dict[str, list[dict[str, np.ndarray]]]:
    """Each has a training and a test split."""
    train, test = (functools.partial(scattered, x) for x in (mnist.train, mnist.test))
    return {
        "scattered_digits": [drawn(train, 8000, 0), drawn(test, 400, 1)],
        "tetrominoes": [drawn(tetrominoes, 5000, 0), drawn(tetrominoes, 400, 1)],
        "sprites": [drawn(sprites, 5000, 0), drawn(sprites, 400, 1)],
    }


def drawn(draw: Callable[[Random], Scene], count: int, seed: int) -> dict[str, np.ndarray]:
    random = Random(seed)
    arrays = map(np.stack, zip(*(draw(random) for _ in range(count)), strict=True))
    return dict(zip(("x", "masks", "classes"), arrays, strict=True))


def scattered(digits: data.Split, random: Random) -> Scene:
    """1 to 4 digits, with centres 10 pixels apart or more. Shared pixels are no object's."""
    rows, classes = random.randint(len(digits), size=random.randint(1, 5)), np.full(4, -1)
    corners = random.randint(37, size=(len(rows), 2))
    while any(np.hypot(*a - b) < 10 for a, b in itertools.combinations(corners, 2)):
        corners = random.randint(37, size=corners.shape)
    pairs = zip(digits.images[rows, ..., 0], corners, strict=True)
    layers = np.stack([np.pad(x, np.column_stack([at, 36 - at])) for x, at in pairs])
    classes[: len(rows)] = np.asarray(digits.labels)[rows]
    owners = np.where((layers > 25).sum(axis=0) == 1, layers.argmax(axis=0) + 1, 0)
    return layers.max(axis=0), owners.astype(np.uint8), classes


@functools.cache
def _shapes() -> list[np.ndarray]:
    """The 19 that four blocks can form."""
    pieces = [np.array([list(map(int, row)) for row in x.split()]) for x in _PIECES]
    forms = (np.rot90(y, n) for x in pieces for y in (x, x[::-1]) for n in range(4))
    return [np.kron(x, _BLOCK) for x in {str(x): x for x in forms}.values()]


def tetrominoes(random: Random) -> Scene:
    """Three pieces in any of six colours, on black. They may touch, and never overlap."""
    classes = random.randint(len(_shapes()), size=3)
    while True:
        layers = []
        for shape in (_shapes()[x] for x in classes):
            room = 35 - np.array(shape.shape)
            corner = random.randint(room + 1)
            layers.append(np.pad(shape, np.column_stack([corner, room - corner])))
        if np.count_nonzero(layers, axis=0).max() == 1:
            image = np.einsum(
                "nyx,nc->yxc", layers, np.take(_COLOURS, random.randint(6, size=3), 0)
            )
            owners = np.any(layers, axis=0) * (np.argmax(layers, axis=0) + 1)
            return image.round().astype(np.uint8), owners.astype(np.uint8), classes


def sprites(random: Random) -> Scene:
    """2 to 5 squares, ovals and hearts of any colour, size and angle, on grey. They overlap."""
    image = np.full((64, 64, 3), random.randint(256), np.uint8)
    owners, classes = np.zeros((64, 64), np.uint8), np.full(5, -1)
    for number in range(random.randint(2, 6)):
        places = np.arange(0.5, 64)[None] + 1j * np.arange(0.5, 64)[:, None]
        places = (places - complex(*random.uniform(16, 48, 2))) / random.choice(
            np.linspace(0.5, 1, 6)
        )
        places *= np.exp(2j * np.pi * random.rand()) / 9.5
        (x, y), classes[number] = (places.real, places.imag), random.randint(3)
        square, oval = np.maximum(abs(x), abs(y)) < 1, np.hypot(x / 1.42, y / 0.74) < 1
        inside = [square, oval, (x * x + y * y - 1) ** 3 < x * x * y**3][classes[number]]
        image[inside], owners[inside] = random.randint(256, size=3), number + 1
    return image, owners, classes
