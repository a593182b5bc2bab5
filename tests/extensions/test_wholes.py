"""Our object stage: figures, their descriptions, the objects, and how those join into classes."""

import dataclasses
import functools
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

import scae_jax
from experiments import paper_objects, train
from scae_jax import InputError, ScaeClusterer, geometry
from scae_jax.evaluation import matched_accuracy
from scae_jax.extensions._grouping import link_neighbours, linked_groups
from scae_jax.extensions._wholes.description import in_own_frame
from scae_jax.extensions._wholes.figure import Habits, find_figure, fit_habits
from scae_jax.extensions._wholes.joining import join
from scae_jax.extensions._wholes.objects import CHUNK, compete, fit_wholes
from tests import run_files as runs
from tests.helpers import assert_close, assert_finite, task_of, tiny_arguments, tiny_config

DIGITS = scae_jax.data.load("digits").test
INK = DIGITS.at_most(40).images / np.float32(255)
find, habits_of = jax.jit(find_figure, static_argnums=2), jax.jit(fit_habits, static_argnums=1)


def likeness(first, second):
    return min(np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(first, second, strict=True))


def test_the_figure_is_the_same_in_any_colours_and_light_and_at_any_place():
    random, canvas = np.random.default_rng(0), [(0, 0), (6, 6), (6, 6), (0, 0)]
    paper = random.uniform(0.6, 0.9, (40, 1, 1, 3))
    pen = random.uniform(0, 0.3, paper.shape)
    paper[::2], pen[::2] = pen[::2].copy(), paper[::2].copy()
    moved = np.roll(np.pad(INK, canvas), (3, -4), (1, 2))
    images = (paper + (pen - paper) * moved + np.linspace(0, 0.1, 40)[:, None]).astype(np.float32)
    found = find(images, habits_of(images, 32), 32)
    wanted = find(np.pad(INK, canvas), Habits.neutral(1), 32)
    assert likeness(found.drawing, wanted.drawing) > 0.97
    np.testing.assert_allclose(
        found.colour, pen[:, 0, 0] + 0.05, atol=0.2
    )  # Pens are 0.3 from paper.
    np.testing.assert_allclose((found.frame - wanted.frame)[..., 2], [[-0.2, 0.15]] * 40, atol=0.01)


def test_the_figure_is_the_same_under_vmap():
    def alone(image):
        return jax.tree.map(lambda x: x[0], find_figure(image[None], Habits.neutral(1), 32))

    program = jax.jit(jax.vmap(alone), compiler_options={"xla_backend_optimization_level": 2})
    assert_close(program(INK), find(INK, Habits.neutral(1), 32), 1e-3)


def test_the_window_narrows_only_against_clutter_that_crosses_the_rim():
    noise = np.random.default_rng(0).normal(0, 0.01, INK.shape).astype(np.float32)
    row = np.concatenate([np.roll(INK, 1, 0), INK, np.roll(INK, 2, 0)], axis=2)[:, :, 14:-14]
    down, across = habits_of(row + np.tile(noise, (1, 1, 2, 1)), 32).narrowness
    assert down < 0.1 < 2 < across
    assert not habits_of(INK[:, 6:22, 6:22], 32).narrowness.any()  # Tightly cropped, but plain.


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 50, 1), (9, 2, 2), (12, 12, 5)], ids=str)
def test_blank_and_odd_images_have_finite_figures(shape):
    images = np.random.default_rng(0).random((4, *shape), np.float32)
    images[0], images[1] = 0, 1
    assert_finite(find(images, habits_of(images, 8), 8))


def test_a_wholes_pose_is_solved_and_taken_out():
    random = np.random.default_rng(0)
    layout = random.normal(size=(5, 2, 3)).astype(np.float32)
    layout[..., 2] -= layout[..., 2].mean(axis=0)
    wholes = (np.eye(2, 3) + random.normal(0, 0.2, (3, 2, 3))).astype(np.float32)
    found = in_own_frame(geometry.compose(wholes[:, None], layout[None]), layout)
    assert_close(found, (wholes, np.stack([layout] * 3)))


def blobs(count, size, spread=0.05):
    random = np.random.default_rng(0)
    member = np.arange(count * size, dtype=np.int32) % count
    rows = random.normal(size=(count, 6))[member] + random.normal(0, spread, (len(member), 6))
    return rows.astype(np.float32), member


def test_objects_are_gaussians_whose_deformations_move_their_parts():
    rows, member = blobs(2, CHUNK)
    rows[:, 0] += np.random.default_rng(1).normal(size=len(rows))
    layouts = np.tile(3 * rows[:, :1], 6).reshape(-1, 1, 2, 3)
    wholes = fit_wholes(rows, member, layouts, 3, 1)
    joint, bent = wholes.explain(rows)
    assert_close(bent[np.arange(len(rows)), member], layouts, 0.02)
    np.testing.assert_array_equal(joint.argmax(axis=1), member)  # The third has no members.
    wide = wholes.axes[0] @ wholes.axes[0].T * (wholes.variances[0, 0] - wholes.noise[0])
    normal = stats.multivariate_normal(wholes.mean[0], wide + wholes.noise[0] * np.eye(6))
    assert_close(joint[:, 0], normal.logpdf(rows) + 3 * np.log(2 * np.pi) + np.log(0.5), 1e-3)


def test_objects_are_decomposed_one_by_one():
    """LAPACK on a batch waits for free threads. With several CPU devices, it may wait for ever."""
    rows, member = blobs(2, CHUNK)
    fit = jax.jit(functools.partial(fit_wholes, count=3, deformations=1))
    program = fit.lower(rows, member, rows.reshape(-1, 1, 2, 3)).as_text()
    assert re.findall(r"@lapack_.* : \(tensor<(\w+)>", program) == ["6x6xf32"]


def test_objects_are_the_same_on_several_devices_and_a_dead_one_is_replaced():
    rows, truth = blobs(4, CHUNK)
    first = np.stack([*rows[:3], np.full(6, 100, np.float32)])
    counted = np.where(np.arange(len(rows)) < 1000, 0, -1)

    def solve(rows, counted, axis_name=None):
        member = compete(rows, counted, first, axis_name)
        return member, fit_wholes(rows, member, rows.reshape(-1, 1, 2, 3), 4, 2, axis_name)

    member, wholes = jax.jit(solve)(rows, counted)
    assert matched_accuracy(np.asarray(member[:1000]), truth[:1000]) == 1
    mapped = jax.pmap(functools.partial(solve, axis_name="devices"), "devices")
    members, copies = mapped(rows.reshape(4, CHUNK, 6), counted.reshape(4, CHUNK))
    np.testing.assert_array_equal(members.ravel(), member)
    assert_close(jax.tree.map(lambda x: x[3], copies).explain(rows), wholes.explain(rows), 1e-3)


def rings(sizes):
    """Classes that k-means cannot find, and objects that are arcs of them."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    angle = np.concatenate([np.linspace(0, 2 * np.pi, size, False) for size in sizes])
    points = (1 + 2 * truth)[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return link_neighbours(points, 10), np.arange(len(truth)) // 25, truth


def test_objects_join_along_their_links():
    links, objects, truth = rings([200, 200, 200])
    assert matched_accuracy(join(links, [objects], 3, 0), truth) == 1


def test_a_large_class_stays_whole_if_it_is_an_island_or_with_a_spare_class(monkeypatch):
    links, objects, truth = rings([100, 100, 800])
    assert matched_accuracy(join(links, [objects], 3, 0), truth) == 1

    links, objects, truth = rings([200, 200, 500])
    links = links.tolil()
    for first, second in zip(range(0, 400, 20), range(200, 600, 20), strict=True):
        links[first, second] = links[second, first] = 1
    assert matched_accuracy(join(links.tocsr(), [objects], 3, 0), truth) == 1
    monkeypatch.setattr("scae_jax.extensions._wholes.joining._SMALLEST", 9)  # No island counts.
    assert matched_accuracy(join(links.tocsr(), [objects], 3, 0), truth) < 0.9
    assert matched_accuracy(join(links.tocsr(), [objects], 3, 2), truth) == 1


@pytest.mark.slow
@pytest.mark.parametrize("counts", [{3: 360, 4: 40}, {0: 300, 1: 60, 6: 40}], ids=str)
def test_a_rare_digit_is_a_class_and_a_common_one_stays_whole(counts):
    digits = scae_jax.data.load("digits").train
    rows = np.concatenate([np.flatnonzero(digits.labels == x)[:n] for x, n in counts.items()])
    found = scae_jax.ScaeClusterer(len(counts), steps=100).fit_predict(digits.images[rows])
    assert matched_accuracy(found, digits.labels[rows]) > 0.95


@pytest.mark.slow
def test_a_thousand_clusters_are_all_formed():
    rows, truth = blobs(1000, 5, 0.001)
    links = link_neighbours(rows, 4)
    assert matched_accuracy(join(links, [np.arange(5000) % 3000], 1000, 0), truth) > 0.9
    assert linked_groups(link_neighbours(rows, 10), 1000).max() == 999


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.objects.cues=pose", "one or more of poses"),
        ("model.parts.target=sobel", "target=pixels"),
        ("model.parts.resolution=0", "Give a number"),
    ],
)
def test_settings_that_cannot_work_are_refused(setting, message):
    with pytest.raises(InputError, match=message):
        tiny_config("whole_scae", setting)


@pytest.mark.slow
def test_a_run_scores_draws_and_exports_one_and_the_same_model():
    from tests.runs.test_onnx import assert_file_answers_as  # Only this test needs the onnx extra.

    assert train.main(tiny_arguments("whole_scae", "run", "data.max_shift=0 eval_every=3")) == 0
    model, results, scored = scae_jax.load("run"), runs.results(Path("run")), DIGITS.at_most(50)
    clusters = model.predict(scored.images)
    assert results["lin_match"] == matched_accuracy(clusters, scored.labels)
    assert set(results["baselines"]) == {"pixels", "hog", "pixels_spectral", "hog_spectral"}
    assert (model.parts(scored.images).object == clusters[:, None]).all()
    owners = model.segment(scored.images).object
    assert all(set(np.unique(x)) <= {-1, own} for x, own in zip(owners, clusters, strict=True))
    page = Path("run/report.html").read_text(encoding="utf-8")
    headings = "Parts, where they lie", "Objects and their members", "<dt>NMI", "Learning curves"
    assert sorted(headings, key=page.index) == list(headings)
    assert page.rindex("<h2>") < page.index("Learning curves")

    model.export_onnx("model.onnx")
    assert_file_answers_as(model, scored.images[:6])
    Path("run/model.npz").unlink()  # The checkpoint gives the same objects.
    np.testing.assert_array_equal(scae_jax.load("run").predict(scored.images), clusters)

    brief = ["--config.steps=2", "--config.evaluation.max_examples=50"]
    paper_objects.main(["--parts=run", "--workdir=paper", *brief])
    assert_close(scae_jax.load("paper").params["part_encoder"], model.params["part_encoder"], 0)


@pytest.mark.exhaustive
@pytest.mark.parametrize("images", [INK[:1], INK[:3], 0 * INK[:3]], ids=["1", "3", "blank"])
def test_too_few_images_to_learn_from_still_give_a_model(images):
    config = dataclasses.asdict(tiny_config("whole_scae", f"clusters={len(images)} eval_every=6"))
    config["data"]["test_share"] = 0.0
    assert_finite(scae_jax.train(config, "run", data=images).transform(INK))


@pytest.mark.slow
def test_the_figures_can_first_be_asked_for_while_tracing():
    images = scae_jax.data.Split(DIGITS.images[:20])
    data = scae_jax.data.Dataset(images, images, 0, ())
    task = task_of(tiny_config("whole_scae"), data)
    assert jax.jit(lambda: jax.numpy.asarray(task.examples["drawing"]))().shape == (20, 16, 16)


def discs(colours, radii, is_square=False):
    random = np.random.default_rng(0)
    y, x = np.abs(np.mgrid[:32, :32][:, None] - random.uniform(12, 20, (2, len(radii), 1, 1)))
    distance = np.where(np.reshape(is_square, (-1, 1, 1)), np.maximum(y, x), np.hypot(y, x))
    inside = (radii[:, None, None] - distance).clip(0, 1)[..., None]
    images = 0.1 + (colours[:, None, None] - 0.1) * inside
    return (images + random.normal(0, 0.03, images.shape)).clip(0, 1).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("difference", ["colour", "brightness", "size", "shape"])
def test_classes_that_differ_in_one_way_alone_are_found(difference):
    random, labels = np.random.default_rng(1), (np.arange(300) % 4 == 0).astype(int)
    radii, white = random.uniform(6, 9, 300), np.full((300, 3), 0.9)
    images = {
        "colour": lambda: discs(np.array([[0.9, 0.2, 0.2], [0.2, 0.2, 0.9]])[labels], radii),
        "brightness": lambda: discs(white - 0.4 * labels[:, None], radii),
        "size": lambda: discs(white, 3 + 4 * labels + radii / 3),
        "shape": lambda: discs(random.uniform(0.4, 1, (300, 3)), radii, labels),
    }[difference]()
    clusterer = ScaeClusterer(2, steps=50, batch_size=16, settings={"model.parts.channels": 8})
    assert matched_accuracy(clusterer.fit_predict(images), labels) > 0.97


@pytest.mark.slow
def test_a_smooth_range_of_colours_does_not_decide():
    random = np.random.default_rng(1)
    images = random.random((300, 32, 32, 3)) * random.random((300, 1, 1, 3))
    clusterer = ScaeClusterer(2, steps=50, batch_size=16, settings={"model.parts.channels": 8})
    assert not clusterer.fit(images).model_.params["description"]["bulk"]["matrix"].any()


@pytest.mark.exhaustive
def test_the_quickstart_finds_the_digits():
    assert train.main(["--config=configs/quickstart.py", "--workdir=run"]) == 0
    assert runs.results(Path("run"))["lin_match"] > 0.88
