import functools

import numpy as np
import pytest

from scae_jax import evaluation
from scae_jax.evaluation import gradient_sign_attack
from scae_jax.evaluation._cluster_baselines import baseline_clusters
from scae_jax.evaluation._clustering import cluster_scores, matched_order
from scae_jax.evaluation._objects import objects_per_image, variance_explained
from scae_jax.models import spread_loss
from tests.helpers import assert_close


def test_matching_is_one_to_one():
    clusters, labels = np.array([0, 0, 1, 1, 1, 2]), np.array([1, 1, 1, 1, 0, 2])
    assert evaluation.matched_accuracy(clusters, labels) == pytest.approx(4 / 6)


def test_separate_groups_score_one_and_collapsed_features_score_chance():
    labels = np.arange(90) % 3
    features = np.eye(3)[labels] + np.random.default_rng(0).normal(0, 0.05, (90, 3))
    for x, wanted in ((features, 1), (0 * features, 1 / 3)):
        assert evaluation.lin_match(x[:60], x[60:], labels[60:], 3) == pytest.approx(wanted)
        assert evaluation.lin_pred(x[:60], labels[:60], x[60:], labels[60:]) == pytest.approx(
            wanted
        )


def test_only_objects_that_win_a_present_part_count():
    winner, presence = np.array([[0, 0, 2], [1, 3, 4]]), np.array([[1, 0.9, 0.1], [1, 1, 0.6]])
    assert objects_per_image(winner, presence) == (1 + 3) / 2


@pytest.mark.parametrize(("drawn", "wanted"), [((1, 5), 1), ((3, 3), 0), ((2, 4), 0.75)])
def test_drawings_are_measured_against_the_mean_image(drawn, wanted):
    target, drawn = (np.add.outer(x, [0, 10]) for x in ((1, 5), drawn))
    assert variance_explained(target, drawn) == pytest.approx(wanted)


def test_clusters_are_ordered_as_their_classes_and_spare_ones_come_last():
    labels, clusters = np.array([0, 0, 1, 1, 1]), np.array([2, 2, 0, 0, 1])
    assert matched_order(clusters, labels, 3).tolist() == [2, 0, 1]


def test_the_probe_is_fitted_on_train_alone():
    labels = np.arange(40) % 2
    assert evaluation.lin_pred(np.eye(2)[labels], labels, np.eye(2)[labels], 1 - labels) == 0


@pytest.mark.parametrize("steps", [1, 5])
@pytest.mark.parametrize(("targeted", "wanted"), [(False, [0.3, 0.7, 1]), (True, [0.7, 0.3, 0.7])])
def test_attacks_follow_the_gradient_within_epsilon(steps, targeted, wanted):
    weights = np.float32([[1, 0], [0, 2], [0, 1]])
    images = np.float32([0.5, 0.5, 0.9]).reshape(1, 1, 3, 1)
    attacked = gradient_sign_attack(
        lambda x: x[:, 0, :, 0] @ weights,
        images,
        np.array([0]),
        0.2,
        steps=steps,
        targeted=targeted,
    )
    assert_close(attacked.ravel(), np.array(wanted))


def test_an_attack_on_the_spread_loss_cannot_move_an_image_that_leads_by_the_margin():
    images = np.float32([[0.9, 0.1], [0.6, 0.4]]).reshape(2, 1, 2, 1)
    labels, loss = np.zeros(2, int), functools.partial(spread_loss, margin=0.5)
    attacked = gradient_sign_attack(lambda x: x[:, 0, :, 0], images, labels, 0.1, loss=loss)
    assert_close(attacked.ravel(), np.array([0.9, 0.1, 0.5, 0.5]))


def test_purity_is_given_only_for_more_clusters_than_classes():
    labels, clusters = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 2, 2, 1])
    scores = cluster_scores(clusters, labels, 3)
    assert (scores["lin_match"], scores["purity"]) == (4 / 6, 5 / 6)
    assert cluster_scores(1 - labels, labels, 2) == {"lin_match": 1, "nmi": 1, "ari": 1}


def test_the_baselines_see_through_a_change_of_polarity_only_by_hog():
    labels, images = np.arange(120) % 2, np.zeros((120, 16, 16, 1), np.float32)
    images[labels == 0, 6:10], images[labels == 1, :, 6:10] = 1, 1
    images[::4], images[1::4] = 1 - images[::4], 1 - images[1::4]
    images += np.random.default_rng(0).normal(0, 0.01, images.shape)
    found = baseline_clusters(images[:80], images[80:], 2)
    scores = {name: cluster_scores(x, labels[80:], 2)["lin_match"] for name, x in found.items()}
    assert scores["hog"] == scores["hog_spectral"] == 1 > 0.8 > scores["pixels"]
