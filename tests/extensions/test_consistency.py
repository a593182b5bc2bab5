from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

import scae_jax
from experiments import train
from scae_jax.evaluation import matched_accuracy
from scae_jax.extensions import ConsistencyConfig
from scae_jax.extensions._centred_pixels import centred_pixels
from scae_jax.extensions._consistency import Consistency
from scae_jax.extensions._consistency_head import contrastive_loss, group_codes, membership_loss
from tests import run_files as runs
from tests.helpers import CONSISTENT, assert_close, tiny_arguments


def test_contrast_is_the_cross_entropy_of_twins_on_any_number_of_devices():
    views = np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)
    rows = views.reshape(16, 3)
    logits = rows @ rows.T / 0.5 - 1e9 * np.eye(16)
    wanted = -log_softmax(logits, axis=1)[np.arange(16), np.roll(np.arange(16), 8)].mean()
    assert_close(contrastive_loss(*views, 0.5, None), wanted)
    split = jax.pmap(lambda a, b: contrastive_loss(a, b, 0.5, "d"), "d")(*views.reshape(2, 4, 2, 3))
    assert_close(split.mean(), wanted)


def test_objects_take_turns_among_the_groups():
    groups = np.array([[0.0, 1.0]])
    assert abs(membership_loss(np.array([[0.0, 1, 0, 1]]), groups)) < 1e-4
    assert 20 < membership_loss(np.array([[0.0, 0, 1, 1]]), groups) < np.inf
    assert membership_loss(np.array([[0.3, 1, 1, 0]]), 0 * groups) == 0


@pytest.mark.parametrize("count", [2, 30])
@pytest.mark.filterwarnings("error")
def test_few_or_identical_images_still_get_groups(count):
    consistency, rows = (
        Consistency(ConsistencyConfig(pixels=1, least_support=0), 3),
        np.arange(count),
    )
    params = jax.device_get(consistency.init(jax.random.key(0), (4, 2)))
    blank = np.zeros((count, 4, 2), np.float32), np.zeros((count, 4, 5, 1), np.float32)
    assert set(consistency.regroup(params, np.full(count, -1), rows, *blank)) <= {0, 1, 2}


def test_centred_pixels_ignore_shifts():
    images = np.pad(np.random.default_rng(0).random((5, 4, 4, 2)), [(0,), (4,), (5,), (0,)])
    found = centred_pixels(np.concatenate([images, np.roll(images, (3, -2), (1, 2))]))
    assert_close(found[5:], found[:5])
    assert found.std(axis=0).max() > 0.1


def test_regrouping_marks_the_sampled_rows_and_keeps_the_numbers_of_groups():
    generator, labels = np.random.default_rng(0), np.arange(120) % 4 % 3
    features = generator.normal(size=(3, 4, 2))[labels] + generator.normal(0, 0.1, (120, 4, 2))
    consistency, rows = Consistency(ConsistencyConfig(), 3), generator.permutation(150)[:120]
    params = jax.device_get(consistency.init(jax.random.key(0), (4, 2)))

    found = consistency.regroup(params, np.full(150, -1), rows, features, None)
    assert matched_accuracy(found[rows].astype(int), labels) == 1
    assert np.all(np.delete(found, rows) == -1)
    found[rows] = (found[rows] + 1) % 3
    again = consistency.regroup(params, found, rows, features, None)
    np.testing.assert_array_equal(again, found)


def test_images_between_groups_are_left_out():
    features, rows = np.random.default_rng(0).normal(size=(100, 4, 2)), np.arange(100)
    left_out = []
    for least in (0, 0.8):
        consistency = Consistency(ConsistencyConfig(least_support=least), 3)
        params = jax.device_get(consistency.init(jax.random.key(0), (4, 2)))
        found = consistency.regroup(params, np.full(100, -1), rows, features, None)
        left_out.append(np.sum(found < 0))
    assert 0 == left_out[0] < left_out[1] < 100


def test_with_more_groups_than_objects_each_still_has_objects_of_its_own():
    codes = group_codes(100, 16)
    assert len(np.unique(codes, axis=0)) == 100
    assert set(codes.sum(axis=1)) == {1, 2}


@pytest.mark.exhaustive
def test_it_trains_without_special_features_and_with_few_objects():
    settings = (
        f"{CONSISTENT} model.parts.special_features=0 clusters=5 consistency.group_examples=2000"
    )
    assert train.main(tiny_arguments("scae", "run", settings)) == 0
    assert runs.rows(Path("run"))[-1]["membership"] > 0


@pytest.mark.slow
def test_a_run_resumes_across_a_regrouping_and_exports_a_plain_model():
    settings = f"{CONSISTENT} evaluation.affine=true optimizer.weight_decay=0.1"
    for workdir, steps in [("whole", 6), ("halves", 3), ("halves", 6)]:
        assert train.main(tiny_arguments("scae", workdir, f"{settings} steps={steps}")) == 0
    images = scae_jax.data.load("digits").test.images[:8]
    np.testing.assert_array_equal(
        *(scae_jax.load(workdir).transform(images) for workdir in ("whole", "halves"))
    )
    whole, halves = (runs.results(Path(workdir)) for workdir in ("whole", "halves"))
    assert whole["affine"] == halves["affine"] != whole["by_presence"]["prior"]


def test_many_images_get_the_components_of_a_sample(monkeypatch):
    images = np.random.default_rng(0).random((50, 6, 6, 1), np.float32)
    monkeypatch.setattr("scae_jax.extensions._centred_pixels._MOST_EXACT", 45)
    found = centred_pixels(np.concatenate([images, images[:5]]))
    assert found.shape == (55, 36)
    np.testing.assert_allclose(found[50:], found[:5], atol=1e-5)
