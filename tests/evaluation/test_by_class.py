import re

import numpy as np
import pytest

from scae_jax.evaluation._by_class import balanced_scores, class_scores, class_weights
from scae_jax.plots._examples import picture
from scae_jax.tasks import _classifier_words as words

LABELS, PREDICTIONS = np.array([0, 0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 1, 1, 1, 0, 0])


def test_scores_by_hand():
    wanted = {"balanced_accuracy": 7 / 12, "kappa": 14 / 38, "macro_f1": (2 / 3 + 0.8) / 3}
    assert balanced_scores(LABELS, PREDICTIONS) == pytest.approx(wanted)
    rows = class_scores(LABELS, PREDICTIONS, "abcd")
    assert [(x["recall"], x["precision"]) for x in rows] == [
        (0.75, 0.6),
        (1, 2 / 3),
        (0, None),
        (None, None),
    ]
    assert "NEVER PREDICTED: c. Add" in words.never_predicted(rows, False)[0]


def test_only_rare_classes_count_more():
    assert class_weights(np.repeat([0, 1], [60, 40]), 2, 1).tolist() == [1, 1]
    common, rare = class_weights(np.repeat([0, 1], [95, 5]), 2, 1)
    assert (rare / common, 0.95 * common + 0.05 * rare) == pytest.approx((9.5, 1))


def test_the_next_step_follows_the_cause():
    assert "model.backbone" in words.next_step(0.7, 1.0, "image")
    assert "raise steps" in words.next_step(0.7, 0.71, "image")
    assert "raise steps" in words.next_step(0.62, 0.69, "image")


@pytest.mark.parametrize("example", ["signal", "bands"])
@pytest.mark.parametrize("on_training", [0.55, 1.0])
def test_the_next_step_is_never_to_disturb_more(example, on_training):
    assert re.findall(r"data\.\w+", words.next_step(0.52, on_training, example)) == ["data.spared"]


def test_a_signal_is_drawn_as_a_waveform():
    darkest_rows = picture(np.linspace(0, 255, 50).reshape(1, 50, 1))[..., 0].argmin(axis=0)
    assert darkest_rows[[0, 128, -1]] == pytest.approx([127, 64, 0], abs=4)
