"""Each objective on a made-up output, against sums worked out by hand."""

from math import log
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from scae_jax import models
from scae_jax.models._authors_capsules import weight_penalty
from tests.helpers import task_of, tiny_config

WEIGHTS = {
    "part_likelihood": 2.0,
    "deformation": 3.0,
    "prior_within": 5.0,
    "prior_between": 7.0,
    "posterior_within": 11.0,
    "posterior_between": 13.0,
}
# Two examples, of four objects and three parts or points.
OUTPUT = SimpleNamespace(
    image_log_prob=np.array([-100.0, -300.0]),
    image_excess=np.zeros(2),
    parts=SimpleNamespace(presence=np.ones((2, 3))),
    mixture=SimpleNamespace(log_prob=np.array([1.0, 2.0])),
    objects=SimpleNamespace(
        deformation=np.array([0.1, 0.3]),
        prior_presence=np.array([[1, 0, 0, 0], [1, 1, 1, 1.0]]),
        presence_logit=np.log(np.float32([[3, 3, 9, 9], [1, 9, 9, 9]])),
    ),
    posterior_presence=np.array([[0.5, 0, 0, 0], [0, 0.25, 0.25, 0]]),
    assignment=np.array([[0, 0, 1], [0, 2, 2]]),
    presence=np.array([[1, 1, 1], [1, 0, 0.0]]),
)


def object_terms(within_target):
    """With two classes, each object should be present in one of the two examples."""
    prior_within = ((1 - within_target) ** 2 + (4 - within_target) ** 2) / 2
    prior_between = (1 + 0 + 0 + 0) / 4
    entropies, pooled_entropy = (0 + log(2)) / 2, 1.5 * log(2)
    sparsity = 5 * prior_within + 7 * prior_between + 11 * entropies - 13 * pooled_entropy
    return -2 * 1.5 + 3 * 0.2 + sparsity


@pytest.mark.parametrize(("setting", "target"), [(0.0, 4 / 2), (4.3, 4.3)])
def test_scae(setting, target):
    config = models.ScaeLossConfig(**WEIGHTS, image_likelihood=0.5, prior_within_target=setting)
    loss, _ = models.scae_loss(OUTPUT, config, classes=2)
    assert loss == pytest.approx(0.5 * 200 + object_terms(target), rel=1e-5)


def test_constellations():
    # Objects of presence 3/4, 3/4 and 1/2 won two points, one and one. The others won none.
    too_few_points = (-log(3 / 4) - log(1 / 4) - log(1 / 2)) / 2
    config = models.ConstellationLossConfig(**WEIGHTS, too_few_points=17.0)
    loss, _ = models.constellation_loss(OUTPUT, config)
    assert loss == pytest.approx(object_terms(2) + 17 * too_few_points, rel=1e-5)


@pytest.mark.parametrize(("name", "divisor"), [("em_capsules", 1), ("em_authors", 10)])
def test_spread_two_thirds_through_a_run(name, divisor):
    task = task_of(tiny_config(name, "steps=300"))
    activation = np.float32([[0.8, 0.5, 0.4] + [0.1] * 7])
    (loss,) = task.example_losses(jax.scipy.special.logit(activation), np.array([0]), 200)
    margin = 0.2 + 0.79 / 2
    assert loss == pytest.approx(((margin - 0.3) ** 2 + (margin - 0.4) ** 2) / divisor, rel=1e-4)


def test_the_authors_weight_decay_spares_biases():
    layer = {"weights": np.float32([1, 2]), "variance_bias": np.float32([9])}
    params = {"first_weights": np.float32([3]), "first_bias": np.float32([9]), "output": layer}
    assert weight_penalty(params) == (1 + 4 + 9) / 2
