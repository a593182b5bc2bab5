"""What the host does beside the steps, and what it does only once."""

import contextlib
import threading

import jax
import numpy as np
import pytest

import scae_jax
from scae_jax.extensions import WholeScaeTask
from scae_jax.runs import _loop
from scae_jax.tasks import _clustering
from scae_jax.training import Devices, ExampleMap, _progress
from scae_jax.training._trainer import initial_state
from tests.helpers import assert_close, task_of, tiny_config


@pytest.fixture
def fits(monkeypatch, tmp_path):
    """The thread of each fit of the clusters' baselines, from an empty cache."""
    threads, fit = [], _clustering.baseline_clusters
    monkeypatch.setenv("SCAE_BASELINE_CACHE_DIR", str(tmp_path / "baselines"))
    monkeypatch.setattr(
        _clustering,
        "baseline_clusters",
        lambda *x: threads.append(threading.current_thread()) or fit(*x),
    )
    return threads


def few(split):
    return split.at_most(60)


@contextlib.contextmanager
def compilations():
    names = []

    def note(event, _, fun_name="", **__):
        names.extend([fun_name] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


def test_baselines_are_fitted_again_only_for_other_data(fits):
    digits = scae_jax.data.load("digits").train.at_most(60)

    def baselines(settings="", images=digits.images, labels=digits.labels):
        split = scae_jax.data.Split(np.asarray(images), labels)
        task = task_of(tiny_config("scae", settings), scae_jax.data.Dataset(split, split, 10, ()))
        return task._baselines(split, split), len(fits)

    first = baselines()
    assert baselines("seed=1 optimizer.learning_rate=0.1") == first == (first[0], 1)
    assert baselines(images=digits.images[::-1])[1] == 2
    assert baselines(labels=digits.labels[::-1])[1] == 3
    assert baselines("clusters=3")[1] == 4
    assert baselines("data.max_shift=0")[1] == 5


def test_a_run_fits_them_beside_its_steps_and_scores_as_it_would_without(fits, monkeypatch):
    for cores in 2, 1:
        monkeypatch.setattr(_loop, "usable_cores", lambda cores=cores: cores)
        monkeypatch.setenv("SCAE_BASELINE_CACHE_DIR", f"baselines{cores}")
        scae_jax.train(tiny_config("scae"), f"run{cores}")
    assert [thread is threading.main_thread() for thread in fits] == [False, True]
    assert scae_jax.runs.summarize("run1").results == scae_jax.runs.summarize("run2").results


@pytest.mark.parametrize("kind", ["cnn", "scae"])
def test_what_is_compiled_early_is_what_scoring_runs(kind):
    task = task_of(tiny_config(kind))
    params = jax.device_get(initial_state(task, task.config).params)
    examples = task.splits.train.at_most(20)
    with compilations() as early:
        for job in task.warm_ups(params):
            job()
    with compilations() as late:
        (task.error if kind == "cnn" else task.encode)(params, examples)
    assert (bool(early), late) == (True, [])


@pytest.mark.slow
def test_our_objects_are_compiled_beside_their_solving_and_describe_each_image_once(monkeypatch):
    threads, observed = [], WholeScaeTask._observed
    monkeypatch.setattr(
        WholeScaeTask,
        "_observed",
        lambda *x: threads.append(threading.current_thread()) or observed(*x),
    )
    config = tiny_config("whole_scae", "data.max_shift=0")  # Each pass has its own shifts.
    task = task_of(config, scae_jax.data.load("digits").map_splits(few))
    params = jax.device_get(initial_state(task, task.config).params)
    task.report(params)
    assert [thread is threading.main_thread() for thread in threads] == [False]

    solved, train = task.exported(params), task.splits.train
    anew = task.encode(solved, train.take(np.arange(len(train))))
    monkeypatch.setattr(task, "_observe", None)
    assert_close(task.encode(solved, train), anew, 1e-3)


def test_quick_scores_keep_to_max_examples(monkeypatch):
    task = task_of(tiny_config("cnn", "evaluation.max_examples=7"))
    monkeypatch.setattr(task, "error", lambda _, split: len(split))
    assert task.monitor({}) == {"error": 7}


def test_only_scoring_shows_the_progress_of_a_pass(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    double = ExampleMap(lambda _, x: 2 * x, Devices(), 4)
    double({}, np.arange(10))
    assert not capsys.readouterr().err
    with _progress.showing_progress("Scoring"):
        double({}, np.arange(10))
    assert "Scoring:   0%" in capsys.readouterr().err


@pytest.mark.slow
def test_a_picture_of_an_input_is_no_negative():
    images = np.full((30, 16, 16, 3), 255, np.uint8)
    images[:, 4:12, 4:12, 1:] = np.arange(30)[:, None, None, None]  # Red, on white.
    config = tiny_config("scae", "data.invert=yes data.max_shift=0 clusters=2")
    model = scae_jax.train(config, "run", data=images)
    run = scae_jax.runs.open_run("run", data=images)
    for figures in model.figures(images), dict(run.task.report(run.params).figures):
        for name in "parts", "reconstructions":
            picture = figures[name].axes[0].images[0].get_array()
            np.testing.assert_allclose(
                [picture[1, 1], picture[8, 8]], [[1] * 3, [1, 0, 0]], atol=0.12
            )
