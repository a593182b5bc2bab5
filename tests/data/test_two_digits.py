from pathlib import Path

import numpy as np

from scae_jax import data
from scae_jax.data._mnist import overlap
from tests.data import files


def test_each_image_holds_its_two_digits_and_their_ink_adds_up():
    labels = np.arange(30) % 10
    levels = (20 * labels + 10).astype(np.uint8)
    pairs = overlap(data.Split(np.tile(levels[:, None, None, None], (1, 28, 28, 1)), labels), 2, 0)
    assert pairs.images.shape == (60, 36, 36, 1)
    assert set(pairs.labels.sum(axis=1)) == {2}
    np.testing.assert_array_equal(
        pairs.images[:, 18, 18, 0], (pairs.labels @ levels[:10].astype(int)).clip(max=255)
    )


def test_test_images_are_made_of_test_digits_alone():
    files.mnist(Path("data/mnist"))  # Its test digits are 0 to 3.
    found = data.load("two_digits", "data")
    assert (len(found.train), len(found.test), found.is_multi_label) == (20, 4, True)
    assert not found.test.labels[:, 4:].any()
