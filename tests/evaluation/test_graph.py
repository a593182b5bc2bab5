"""Neighbours, and the classes into which their graph divides."""

import jax
import numpy as np
import pytest
from sklearn.datasets import make_moons

from scae_jax.evaluation import matched_accuracy
from scae_jax.evaluation._graph import Links, _merit, settle
from scae_jax.extensions._wholes.neighbours import Neighbours
from scae_jax.extensions._wholes.solving import best_count
from scae_jax.training import Devices

KEY = jax.random.key(0)
divided = jax.jit(Links.divide, static_argnums=2)


def linked(points, count=10):
    near = Neighbours(Devices(), count)(np.float32(points)[:, None])[0]
    return Links(near, np.ones(count, np.float32))


def blobs(sizes, spread):
    random, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    return random.normal(size=(len(sizes), 8))[truth] + random.normal(
        0, spread, (len(truth), 8)
    ), truth


def test_neighbours_are_the_nearest_in_any_view_among_the_known():
    rows = np.random.default_rng(0).normal(size=(70, 3, 4)).astype(np.float32)
    near, view = Neighbours(Devices(), 2, known=50, among=(7,))(rows)
    distances = (
        np.square(rows[:, :, None] - rows[:50, 0]).sum(axis=3) + 99 * np.eye(70, 50)[:, None]
    )
    np.testing.assert_array_equal(near[:, :2], distances.min(axis=1).argsort(axis=1)[:, :2])
    np.testing.assert_array_equal(view, np.take_along_axis(distances.argmin(axis=1), near, 1))
    ranks = np.take_along_axis(distances.min(axis=1).argsort().argsort(), near[:, 2:], 1)
    assert 3 < ranks.mean() < 9


def test_classes_follow_curves():
    points, truth = make_moons(400, noise=0.05, random_state=0)
    assert matched_accuracy(np.asarray(divided(linked(points), KEY, 2).members), truth) == 1


@pytest.mark.parametrize("sizes", [(300, 300, 300), (740, 100, 60)], ids=str)
def test_a_large_class_stays_whole_though_links_leave_it(sizes):
    points, truth = blobs(sizes, 0.5)
    links = linked(points)
    assert (truth[links.near] != truth[:, None]).any()
    assert matched_accuracy(np.asarray(divided(links, KEY, 3).members), truth) > 0.97


def test_a_little_unevenness_counts_between_even_classes_and_not_between_uneven_ones():
    def merit(first, cut):
        between = cut * first * (1 - first)
        return _merit(np.array([[first - between, between], [between, 1 - first - between]]))

    assert merit(0.5, 0.0105) > merit(0.47, 0.01)
    assert merit(0.1, 0.01) > merit(0.15, 0.0137)


def test_without_gaps_the_classes_are_even():
    links = linked(np.random.default_rng(0).normal(size=(900, 3)))
    assert np.bincount(divided(links, KEY, 3).members).min() > 150


@pytest.mark.parametrize("count", [3, 7])
def test_the_number_of_blobs_is_proposed(count):
    links = linked(blobs([840 // count] * count, 0.3)[0])
    assert best_count(np.asarray(jax.jit(Links.cuts, static_argnums=2)(links, KEY, 20))) == count


@pytest.mark.slow
def test_a_thousand_clusters_are_all_formed():
    points, truth = blobs([5] * 1000, 0.001)
    found = np.asarray(divided(linked(points, 4), KEY, 1000).members)
    assert len(set(found)) == 1000
    assert matched_accuracy(found, truth) > 0.9


def test_settling_moves_a_border_into_the_gap():
    points = np.concatenate([np.linspace(0, 1, 30), np.linspace(2, 3, 30)])[:, None]
    links, misplaced = linked(points), (np.arange(60) >= 27).astype(int)
    np.testing.assert_array_equal(settle(links, misplaced, 2, 0), misplaced)
    np.testing.assert_array_equal(settle(links, misplaced, 2, 50), np.arange(60) >= 30)
