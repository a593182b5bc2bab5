"""The loss, decisions and scores for images with several classes."""

import jax
import numpy as np
import pytest

from scae_jax import models
from scae_jax.tasks._labelling import SeveralLabels, labels_per_image
from tests.helpers import assert_close

SCORES = np.array([[0.9, 0.6, 0.1], [0.4, 0.3, 0.2], [0.7, 0.7, 0.7]], np.float32)
MARKS = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)


def test_the_margin_loss_wants_every_marked_class():
    wanted = [0.3**2, 0.5**2 + 0.2**2 / 2 + 0.7**2, 0.6**2 / 2 + 2 * 0.2**2]
    assert_close(models.margin_loss(SCORES, MARKS), np.array(wanted))


@pytest.mark.parametrize(
    ("count", "wanted"),
    [(2, [[1, 1, 0], [1, 1, 0], [1, 1, 0]]), (0, [[1, 1, 0], [0, 0, 0], [1, 1, 1]])],
)
def test_the_best_classes_are_chosen_if_their_number_is_known(count, wanted):
    decide = SeveralLabels(count).decide
    np.testing.assert_array_equal(decide(SCORES), wanted)
    np.testing.assert_array_equal(jax.jit(decide)(SCORES), wanted)


def test_their_number_is_known_only_if_it_never_varies():
    assert (labels_per_image(MARKS), labels_per_image(SCORES > 0.5)) == (2, 0)


def test_scores():
    labelling = SeveralLabels(2)
    assert labelling.is_right(SCORES, MARKS).tolist() == [True, False, False]
    assert labelling.chance(MARKS[[0, 0, 0, 1]]) == 0.75
    assert labelling.more_scores(SCORES, MARKS) == pytest.approx(
        {"f1": 4 / 6, "mean_average_precision": ((1 + 2 / 3) / 2 + 1 + 1) / 3}
    )
