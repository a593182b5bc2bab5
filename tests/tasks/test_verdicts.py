import numpy as np
import pytest

from scae_jax.evaluation._chance import chance_accuracy
from scae_jax.tasks import _verdicts
from tests.helpers import task_of, tiny_config


@pytest.mark.parametrize(
    ("score", "examples", "words"),
    [
        (0.201, 200, "are BELOW k-means on pixels: 20.1% against 33.0%, on 200 images."),
        (0.3, 200, "BELOW k-means on pixels: 30.0% against 33.0%, on 200 images. A gap this"),
        (0.38, 200, "are NOT CLEARLY ABOVE k-means on pixels"),
        (0.38, 2000, "are above k-means on pixels"),
    ],
)
def test_a_score_is_set_against_its_best_baseline(score, examples, words):
    baselines = {"chance": 0.2, "k-means on pixels": 0.33}
    assert words in _verdicts.against(score, baselines, examples, "The clusters")


def test_chance_knows_large_classes_and_that_matching_flatters_small_samples():
    assert chance_accuracy(np.array([0, 1, 1, 1])) == 0.75
    assert 0.2 < chance_accuracy(np.arange(100) % 10, 10) < 0.3
    assert chance_accuracy(np.arange(10_000) % 10, 10) < 0.12


@pytest.mark.parametrize(
    ("task", "row", "field"),
    [
        ("scae", {"parts_present": 9e-8, "step": 1}, "model.parts.transparent"),
        ("scae", {"parts_present": 3, "posterior_between": 1.0, "eval/lin_match_prior": 0.3}, None),
        ("scae", {"posterior_between": 0.01}, "loss.posterior_between"),
        ("scae", {"posterior_between": 0.01, "eval/lin_match_prior": 0.12, "step": 1}, None),
        ("scae", {"eval/lin_match_prior": 0.12}, "custom.py"),
        ("cnn", {"eval/error": 0.9}, "optimizer.learning_rate"),
        ("cnn", {"eval/error": 0.7}, None),
    ],
)
def test_a_warning_names_the_field_to_change(task, row, field):
    task = task_of(tiny_config(task, "steps=100 evaluation.max_examples=0"))
    warnings = task.diagnose({"step": 50} | row).values()
    assert [field in text for text in warnings] == [True] * bool(field)
