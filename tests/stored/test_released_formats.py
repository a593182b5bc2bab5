"""What users stored with an earlier release must open, whole, in this one."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import scae_jax
from experiments import train
from scae_jax.trained._runs import open_trained_run
from tests.commands import runs
from tests.helpers import assert_close, tiny_arguments
from tests.stored.make import KINDS

RUNS = [path.parent for path in sorted(Path(__file__).parent.glob("version_*/*/config.json"))]


def named(folder):
    return f"{folder.parent.name} {folder.name}"


@pytest.mark.parametrize(
    "folder", [run for run in RUNS if KINDS[run.name][0] != "constellation"], ids=named
)
def test_models_give_the_same_answers_and_checkpoints_hold_them(folder):
    model, images = (
        scae_jax.load(folder / "model.npz"),
        scae_jax.data.load("digits").test.images[::50],
    )
    with np.load(folder.with_suffix(".npz")) as wanted:
        assert_close(model.transform(images), wanted["presences"])
        np.testing.assert_array_equal(model.predict(images), wanted["predictions"])
    run = open_trained_run(folder)
    jax.tree.map(np.testing.assert_array_equal, run.task.exported(run.params), model._stored.params)


@pytest.mark.parametrize(
    "folder",
    [pytest.param(run, marks=[pytest.mark.slow] * (run.name != "cnn")) for run in RUNS],
    ids=named,
)
def test_runs_continue(folder):
    shutil.copytree(folder, "run")
    task, settings = KINDS[folder.name]
    assert train.main(tiny_arguments(task, "run", f"{settings} steps=8")) == 0
    assert runs.rows(Path("run"))[:-1] == runs.rows(folder)
    assert runs.results(Path("run"))["step"] == 8
