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
from experiments import evaluate, paper_objects, train
from scae_jax import InputError, ScaeClusterer, geometry
from scae_jax.evaluation import matched_accuracy
from scae_jax.evaluation._graph import Links
from scae_jax.extensions import WholeScae
from scae_jax.extensions._wholes.description import _flanks, in_own_frame
from scae_jax.extensions._wholes.figure import Habits, find_figure, fit_habits
from scae_jax.extensions._wholes.measures import Measures
from scae_jax.extensions._wholes.objects import CHUNK, align, fit_wholes
from scae_jax.extensions._wholes.solving import _FAR, _within
from scae_jax.extensions._wholes.views import all_views
from tests import run_files as runs
from tests.helpers import assert_close, assert_finite, task_of, tiny_arguments, tiny_config

DIGITS = scae_jax.data.load("digits").test
INK = DIGITS.at_most(40).images / np.float32(255)
UPRIGHT = all_views(1, False)
find = jax.jit(functools.partial(find_figure, measures=Measures()), static_argnums=2)
habits_of = jax.jit(functools.partial(fit_habits, measures=Measures()), static_argnums=1)
look = jax.jit(WholeScae(1).look)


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
    drawings = (
        look(x, habits_of(x, 32), UPRIGHT)[1].drawing for x in (images, np.pad(INK, canvas))
    )
    assert likeness(*drawings) > 0.97
    np.testing.assert_allclose(
        found.colour, pen[:, 0, 0] + 0.05, atol=0.2
    )  # Pens are 0.3 from paper.
    np.testing.assert_allclose((found.frame - wanted.frame)[..., 2], [[-0.2, 0.15]] * 40, atol=0.01)


def test_the_figure_is_the_same_under_vmap():
    def alone(image):
        return jax.tree.map(lambda x: x[0], look(image[None], Habits.neutral(1), UPRIGHT))

    program = jax.jit(jax.vmap(alone), compiler_options={"xla_backend_optimization_level": 2})
    assert_close(program(INK), look(INK, Habits.neutral(1), UPRIGHT), 1e-3)


@pytest.mark.parametrize("width", [28, 40])
def test_a_turned_or_mirrored_image_has_the_same_views_in_another_order(width):
    images = np.pad(INK[:4], [(0, 0), (0, 0), (0, width - 28), (0, 0)])
    habits, views = Habits.neutral(1).replace(turned=np.float32(1)), all_views(4, True)
    first, turned, mirrored = (
        jax.image.resize(look(x, habits, views)[1].drawing, (32, 12, 12), "linear").reshape(
            4, 8, -1
        )
        for x in (images, np.rot90(images, axes=(1, 2)), images[:, :, ::-1])
    )
    assert likeness(turned[:, 1], first[:, 0]) > 0.98 > likeness(turned[:, 3], first[:, 0])
    assert likeness(mirrored[:, 4], first[:, 0]) > 0.98


def test_the_marks_on_a_body_are_its_ink():
    images = discs(np.full((8, 3), 0.8), np.full(8, 11.0))
    images[:, 15:18, 15:18] = 0.3
    habits = habits_of(images, 32)
    ink = find(images, habits, 32).ink
    assert (habits.solid, habits_of(INK, 32).solid) == (1, 0)
    assert ink[:, 16, 16].min() > 0.5 > 5 * np.median(ink[:, 13:20, 13:20])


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


def test_the_two_flanks_of_a_stroke_fall_into_opposite_bins():
    upright = np.zeros((1, 12, 12), np.float32)
    upright[..., 5:7] = 1
    bins = np.asarray(_flanks(upright, Measures())[0, :, 6])
    assert bins[:, [4, 7]].argmax(axis=0).tolist() == [0, 8]
    assert_close(bins[0], bins[8, ::-1])
    lying = np.asarray(_flanks(upright.swapaxes(1, 2), Measures())[0, :, :, 6])
    assert_close(lying, np.roll(bins, 4, axis=0))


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


def fitted(rows, member, layouts, count, deformations, axis_name=None):
    views = 0 * member, layouts, rows[:, None, :2], UPRIGHT
    return fit_wholes(rows, member, *views, count, deformations, axis_name)


def test_objects_are_gaussians_whose_deformations_move_their_parts():
    rows, member = blobs(2, CHUNK)
    rows[:, 0] += np.random.default_rng(1).normal(size=len(rows))
    layouts = np.tile(3 * rows[:, :1], 6).reshape(-1, 1, 2, 3)
    wholes = fitted(rows, member, layouts, 3, 1)
    joint, bent = wholes.explain(rows[:, None])[:, 0], wholes.layouts(rows)
    assert_close(bent[np.arange(len(rows)), member], layouts, 0.02)
    np.testing.assert_array_equal(joint.argmax(axis=1), member)  # The third has no members.
    wide = wholes.axes[0] @ wholes.axes[0].T * (wholes.variances[0, 0] - wholes.noise[0])
    normal = stats.multivariate_normal(wholes.mean[0], wide + wholes.noise[0] * np.eye(6))
    assert_close(joint[:, 0], normal.logpdf(rows) + 3 * np.log(2 * np.pi) + np.log(0.5), 1e-3)


def test_objects_are_decomposed_one_by_one():
    """LAPACK on a batch waits for free threads. With several CPU devices, it may wait for ever."""
    rows, member = blobs(2, CHUNK)
    fit = jax.jit(functools.partial(fitted, count=3, deformations=1))
    program = fit.lower(rows, member, rows.reshape(-1, 1, 2, 3)).as_text()
    assert re.findall(r"@lapack_.* : \(tensor<(\w+)>", program) == ["6x6xf32"]


def test_objects_are_the_same_on_several_devices_and_rows_that_only_fill_count_for_nothing():
    rows, member = blobs(4, CHUNK)
    member[1000:], rows[1000:] = -1, 99

    def solve(rows, member, axis_name=None):
        return fitted(rows, member, rows.reshape(-1, 1, 2, 3), 4, 2, axis_name)

    wholes = jax.jit(solve)(rows, member)
    assert_close(wholes.mean[1], rows[:1000][member[:1000] == 1].mean(axis=0))
    mapped = jax.pmap(functools.partial(solve, axis_name="devices"), "devices")
    copy = jax.tree.map(lambda x: x[3], mapped(rows.reshape(4, CHUNK, 6), member.reshape(4, CHUNK)))
    assert_close(copy.explain(rows[:99, None]), wholes.explain(rows[:99, None]), 1e-3)


def test_links_that_are_too_long_for_a_class_count_for_nothing():
    weights = _within(np.zeros((500, 10 + len(_FAR)), int), smallest=100).weights
    assert (weights[:10] == 1).all()
    assert np.compress(weights[10:], _FAR).tolist() == [16, 24, 32]


def test_a_class_is_turned_to_the_view_in_which_it_is_tallest():
    random, member = np.random.default_rng(0), np.arange(60) % 2
    shapes, turns = random.normal(size=(2, 8, 5)), random.integers(0, 8, 60)
    own = (np.arange(8) - turns[:, None]) % 8
    described = shapes[member[:, None], own] + random.normal(0, 0.2, (60, 8, 5))
    found = jax.jit(align, static_argnums=3)(described, member, 1.0 * (own == 3), 2)
    np.testing.assert_array_equal(found, (turns + 3) % 8)


@pytest.mark.slow
def test_the_model_and_its_fitting_lower_for_a_tpu():
    module, rows = WholeScae(3, implementation="xla", views=4), np.zeros((CHUNK, 6), "f4")
    member, links = np.zeros(CHUNK, int), Links(np.zeros((CHUNK, 5), int), np.ones(5, "f4"))
    fit = functools.partial(fitted, count=3, deformations=2)
    programs = {
        module.apply: (jax.eval_shape(module.init, jax.random.key(0), INK), INK),
        functools.partial(Links.divide, classes=3): (links, jax.random.key(0)),
        functools.partial(align, count=3): (rows.reshape(CHUNK, 2, 3), member, rows[:, :2]),
        fit: (rows, member, rows.reshape(-1, 1, 2, 3)),
    }
    for function, arguments in programs.items():
        text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
        assert set(re.findall(r"custom_call @(\w+)", text)) <= {"Eigh", "mhlo"}


@pytest.mark.slow
@pytest.mark.parametrize("counts", [{3: 360, 4: 40}, {0: 300, 1: 60, 6: 40}], ids=str)
def test_a_rare_digit_is_a_class_and_a_common_one_stays_whole(counts):
    digits = scae_jax.data.load("digits").train
    rows = np.concatenate([np.flatnonzero(digits.labels == x)[:n] for x, n in counts.items()])
    found = scae_jax.ScaeClusterer(len(counts), steps=100).fit_predict(digits.images[rows])
    assert matched_accuracy(found, digits.labels[rows]) > 0.95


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
    assert "not the paper&#x27;s" in page
    assert "--config=configs/svhn.py" in page
    assert page.rindex("<h2>") < page.index("Learning curves")

    model.export_onnx("model.onnx")
    assert_file_answers_as(model, scored.images[:6])
    Path("run/model.npz").unlink()  # The checkpoint gives the same objects.
    np.testing.assert_array_equal(scae_jax.load("run").predict(scored.images), clusters)

    evaluate.main(["--workdir=run", "--clusters=4"])
    assert scae_jax.load("run/clusters_4/model.npz").transform(scored.images).shape == (50, 4)
    assert runs.results(Path("run")) == results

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
def test_a_smooth_range_of_colours_does_not_decide(monkeypatch):
    monkeypatch.setattr("scae_jax.extensions._wholes.solving._DECISIVE", 0)  # Whatever its lead.
    random = np.random.default_rng(1)
    images = random.random((300, 32, 32, 3)) * random.random((300, 1, 1, 3))
    clusterer = ScaeClusterer(2, steps=50, batch_size=16, settings={"model.parts.channels": 8})
    bulk = clusterer.fit(images).model_.params["description"]["bulk"]["matrix"]
    assert not bulk.any() or (bulk != np.diag(np.diag(bulk))).any()  # It is diagonal if it decides.


@pytest.mark.slow
def test_the_quickstart_finds_the_digits():
    assert train.main(["--config=configs/quickstart.py", "--workdir=run"]) == 0
    assert runs.results(Path("run"))["lin_match"] > 0.96
