import numpy as np

from scae_jax import data
from scae_jax.evaluation import lin_pred
from scae_jax.evaluation._classifier_baselines import BASELINES
from scae_jax.evaluation._descriptors import hog

DIGITS = data.load("digits")


def test_an_edge_falls_into_the_bin_of_its_direction():
    upright = np.zeros((1, 16, 16, 3), np.uint8)
    upright[:, :, 8:] = 200
    for images, direction in (upright, 0), (upright.swapaxes(1, 2), 4):
        histogram = hog(images).reshape(7, 7, 9, 4).sum(axis=(0, 1, 3))
        assert np.flatnonzero(histogram).tolist() == [direction]


def test_a_blank_row_of_pixels_has_no_gradients():
    assert not hog(np.full((2, 1, 5, 7), 9, np.uint8)).any()


def test_hog_reads_digits_of_the_other_polarity():
    train, test = DIGITS.train.at_most(500), DIGITS.test.at_most(200)
    assert lin_pred(hog(train.images), train.labels, hog(~test.images), test.labels) > 0.85


def test_each_class_has_a_model_of_its_own():
    points = np.random.default_rng(0).normal(size=(200, 2))
    scored, baseline = np.array([[2.0, 2], [2, -2], [-2, -2]]), BASELINES["features"]["features"]
    found = baseline.scores(points[:, None, None], points > 0, scored[:, None, None], 2)
    assert (found > 0.5).tolist() == [[True, True], [True, False], [False, False]]
