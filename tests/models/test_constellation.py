import functools
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from experiments import train
from scae_jax import InputError, evaluation, models
from scae_jax.data._constellations import draw_constellation
from scae_jax.training import Devices
from scae_jax.training._trainer import Trainer, initial_state
from tests import run_files as runs
from tests.helpers import (
    assert_close,
    assert_finite,
    flags,
    random_variables,
    read_config,
    task_of,
    tiny_config,
)


@functools.cache
def examples(scale_each_example=False):
    draw = jax.vmap(functools.partial(draw_constellation, scale_each_example=scale_each_example))
    return jax.device_get(jax.jit(draw)(jax.random.split(jax.random.key(0), 400)))


@pytest.mark.parametrize("scale_each_example", [False, True])
def test_examples_are_two_squares_and_a_triangle(scale_each_example):
    drawn = examples(scale_each_example)
    assert 0.8 < np.abs(drawn.points).max() <= 1 + 1e-6
    assert 0.45 < drawn.presence.mean() < 0.55
    assert len(np.unique(drawn.owner, axis=0)) > 300
    square, triangle = np.sqrt([1, 1, 1, 1, 2, 2]), np.sqrt([1, 1.25, 1.25])
    for points, presence, owner in zip(drawn.points, drawn.presence, drawn.owner, strict=True):
        for shape, wanted in enumerate([square, triangle, square]):
            sides = np.sort(pdist(points[owner == shape]))
            assert_close(sides / sides[0], wanted)
            assert np.ptp(presence[owner == shape]) == 0


@pytest.mark.parametrize("baseline", [False, True])
def test_objects_that_win_one_point_are_pushed_out(baseline):
    config = tiny_config("constellation", f"model.baseline={baseline}")
    model, drawn = models.ConstellationAutoencoder(config.model), examples()

    def loss(variables):
        output = model.apply(variables, drawn.points, drawn.presence)
        total, terms = models.constellation_loss(output, config.loss)
        return total, (terms, output.assignment, output.objects.presence_logit)

    variables = random_variables(model, drawn.points, drawn.presence)
    gradients, (terms, assignment, logits) = jax.jit(jax.grad(loss, has_aux=True))(variables)
    assert_finite(gradients)  # An eighth of the examples have no point at all.
    wins = np.stack([((assignment == k) * drawn.presence).sum(axis=1) for k in range(3)], axis=1)
    assert {0, 1, 2} <= set(wins.ravel())
    costs = np.logaddexp(0, np.where(wins == 1, logits, -logits)) * (wins > 0)
    assert_close(terms["too_few_points"], costs.sum(axis=1).mean())


def test_segmentation_error_matches_each_example_anew():
    owner = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 1, 2, 2]])
    found = np.array([[2, 2, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0]])
    presence = np.array([[1, 1, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0]])
    assert evaluation.segmentation_error(found, owner, presence) == pytest.approx(1 / 8)


@pytest.mark.slow
def test_the_search_learns_shapes_that_it_did_not_start_with():
    settings = flags("steps=150 eval_every=0 evaluation.examples=300")
    config, devices = read_config("configs/constellation_fast.py", settings), Devices()
    task = task_of(config, devices=devices)
    state, trainer = initial_state(task, config), Trainer(task, config, devices)
    assert task.monitor(state.params)["segmentation_error"] > 0.1
    assert list(trainer.run(state))[-1].step == 150
    assert task.monitor(trainer.state.params)["segmentation_error"] < 0.04


@pytest.mark.exhaustive
def test_the_autoencoder_soon_beats_one_object_for_all_points():
    settings = "steps=1000 batch_size=32 model.encoder.blocks=1 evaluation.examples=5000"
    arguments = ["--config=configs/constellation.py:small", "--workdir=run", *flags(settings)]
    assert train.main(arguments) == 0
    results = runs.results(Path("run"))
    assert results["baselines"]["one_object"]["segmentation_error"] == pytest.approx(0.39, abs=0.02)
    assert results["segmentation_error"] < 0.3
    assert runs.figures(Path("run")) == {"curves", "segmentations"}


def test_the_search_needs_corners_beyond_its_pair():
    config = read_config("configs/constellation_fast.py", flags("model.votes=2"))
    with pytest.raises(InputError, match="3 or more"):
        task_of(config).init(jax.random.key(0))
