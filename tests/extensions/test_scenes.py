"""Taking scenes apart, before any object has a class."""

import numpy as np
import pytest

from experiments import _scene_sets as sets
from scae_jax import data
from scae_jax.extensions import Cutout, Separator, WholeScaeConfig, scene_scores
from scae_jax.extensions._scenes.scenery import fit_scenery

MEASURES = WholeScaeConfig().scenes


def separator_of(scenes, measures=MEASURES):
    return Separator(fit_scenery(scenes, measures, 2000)._asdict(), measures)


def agreement(found, drawn):
    truths = [data.Annotation(np.ones((x.max(), 4)), [], x.copy) for x in drawn["masks"]]
    return scene_scores(found, np.empty(0), truths)


def discs(random, places, side=80, radius=7):
    """Textured ones, under uneven light and beside a dark rim."""
    y, x = np.indices((side, side))
    scene = 0.6 + x / side / 5 - 0.4 * (y < 9) + random.normal(0, 0.01, (3, side, side))
    for down, across in places:
        inside = np.hypot(y - down, x - across) < radius
        scene[:, inside] = random.uniform(0, 0.4, (3, inside.sum()))
    return np.moveaxis(scene, 0, 2).astype(np.float32)


@pytest.fixture(scope="module")
def pieces():
    drawn = sets.drawn(sets.tetrominoes, 150, 0)
    return separator_of(drawn["x"] / np.float32(255)), sets.drawn(sets.tetrominoes, 30, 1)


def test_touching_objects_are_parted_whatever_their_colours(pieces):
    separator, drawn = pieces
    scenes = drawn["x"] / np.float32(255)
    assert agreement(list(separator(scenes)), drawn)["foreground_ari"] > 0.98
    alike = scenes.max(axis=3, keepdims=True) * np.float32([1, 0, 0])
    ours, blobs = list(separator(alike)), [separator.baseline(x, False) for x in alike]
    assert agreement(ours, drawn)["foreground_ari"] > 0.9
    assert agreement(blobs, drawn)["foreground_ari"] < 0.85


def test_a_scenes_objects_depend_neither_on_its_size_nor_on_other_scenes(pieces):
    separator, drawn = pieces
    scenes = np.pad(drawn["x"][:12] / np.float32(255), [(0, 0), (4, 4), (4, 4), (0, 0)])
    apart = [
        x.box + np.array([43 * n, 0] * 2) for n, own in enumerate(separator(scenes)) for x in own
    ]
    (together,) = separator([np.hstack(list(scenes))])
    assert sorted(x.box.tolist() for x in together) == sorted(x.tolist() for x in apart)
    assert list(separator([np.zeros((3, 200, 3), np.float32)])) == [[]]


@pytest.mark.parametrize("zoom", [1, 5])
def test_shading_and_rims_are_background_and_the_size_is_learned(zoom):
    random = np.random.default_rng(0)

    def scene(places):
        return discs(random, places).repeat(zoom, 0).repeat(zoom, 1)

    scenes = [
        scene(random.uniform(-5, 5, (2, 2)) + np.array([[30, 22], [58, 56]])) for _ in range(8)
    ]
    separator, places = separator_of(scenes), np.array([[30, 20], [34, 33], [60, 60]])
    (found,) = separator([scene(places)])
    boxes = np.array([x.box for x in found]) / zoom
    np.testing.assert_allclose(
        boxes, np.tile(places[:, ::-1], 2) + np.array([-7, -7, 7, 7]), atol=2.5
    )
    assert separator.side < 70  # Large objects are pictured in fewer pixels.


@pytest.mark.parametrize(("spacing", "size"), [(2, (12, 8)), (7, (14, 10))])
def test_objects_that_a_faint_halo_joins_are_parted_and_others_keep_theirs(spacing, size):
    random, scenes = np.random.default_rng(0), np.zeros((30, 24, 140, 1), np.float32)
    for scene in scenes:
        for left in 4 + 16 * np.arange(8) - (8 - spacing) * (np.arange(8) % 2):
            top = random.integers(4, 8)
            scene[top - 1 : top + 13, left - 1 : left + 9] = random.uniform(0.25, 0.4)
            scene[top : top + 12, left : left + 8] = 1
            scene[top + 3 : top + 12, left + 3 : left + 5] = 0
    (found,) = separator_of(list(scenes))(scenes[:1])
    assert [x.inside.shape for x in found] == [size] * 8


def test_a_hidden_object_is_pictured_whole():
    drawn = sets.drawn(sets.sprites, 250, 0)
    scene = np.full((64, 64, 3), 0.5, np.float32)
    scene[20:38, 14:32], scene[28:42, 26:40] = (1, 0, 0), (0, 0, 1)
    (behind, front), *_ = separator_of(drawn["x"] / np.float32(255))([scene])
    assert (behind.mask.sum(), front.mask.sum()) == (18 * 18 - 60, 14 * 14)
    assert np.sum(behind.picture[..., 0] > 0.75) == pytest.approx(18 * 18, abs=25)
    assert behind.picture[..., 2].max() <= 0.5


@pytest.mark.parametrize("scene", [np.zeros((20, 20, 1)), np.eye(3)[..., None], np.ones((1, 9, 2))])
def test_nothing_is_learned_where_nothing_stands_out(scene):
    assert fit_scenery([scene.astype(np.float32)] * 9, MEASURES, 100) is None


def test_scores_count_matches_classes_and_counts():
    def square(left):
        return Cutout(np.array([0, left]), np.ones((10, 10), bool), np.empty(0))

    boxes = np.array([[0, 0, 10, 10], [20, 0, 30, 10]])
    truths = [data.Annotation(boxes, ["a", "b"])] * 2
    found = [[square(3), square(24)], [square(0), square(20), square(21)]]  # Overlaps: .54, .43.
    scores = scene_scores(found, np.array([1, 0, 1, 1, 0]), truths)
    assert scores == pytest.approx(
        {"f1": 6 / 9, "counts": 0.5, "classes": 2 / 3, "f1_with_class": 4 / 9}
    )
