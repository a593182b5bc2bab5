"""What users stored with an earlier release must open, whole, in this one."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import scae_jax
from experiments import train
from scae_jax import InputError
from scae_jax.cli._overrides import read_config
from scae_jax.runs import open_run
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._record import Record, fields_of
from scae_jax.training import _orbax
from scae_jax.training._trainer import abstract_state
from tests.commands import runs
from tests.helpers import assert_close, flags, tiny_arguments, tiny_config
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
    run = open_run(folder)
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


def test_a_run_keeps_what_its_config_used_to_say_unless_the_command_says_otherwise():
    folder = RunFolder(Path(__file__).parent / "version_1/constellation")
    today = tiny_config("constellation")
    assert today.loss.prior_within == 0
    assert folder.inherited_fields(today) == {"loss.prior_within": 1, "loss.prior_between": 1}
    assert not folder.is_finished(today.with_fields({"steps": 8}))
    with pytest.raises(InputError, match=r"loss.prior_within was 1.0, and is now 0.0"):
        folder.is_finished(today, named={"loss.prior_within"})
    with pytest.raises(InputError, match=r"loss.prior_within was 1.0, and is now 2.0"):
        folder.is_finished(today.with_fields({"loss.prior_within": 2.0}))


@pytest.mark.parametrize("name", ["custom", "em_custom"])
def test_a_run_of_a_former_recipe_for_own_images_keeps_all_of_it(name):
    """The records are of `--config.data.name=digits --config.steps=2` in version 0.1.0."""
    Path("run").mkdir()
    shutil.copy(Path(__file__).parent / f"version_1/{name}_config.json", "run/config.json")
    folder, stored = RunFolder("run"), Record.read(Path("run")).fields
    today = read_config(f"configs/{name}.py", flags("data.name=digits steps=2"))
    resumed = fields_of(today.with_fields(folder.inherited_fields(today, {"data.name", "steps"})))
    assert fields_of(today) != stored
    assert resumed | {"eval_every": 0} == stored | {"eval_every": 0}


def test_groups_move_from_the_parameters_to_the_state():
    folder = Path(__file__).parent / "version_1/consistency"
    before = _orbax.load(folder / "checkpoints/6")
    run = open_run(folder)
    state = RunFolder(folder).checkpoints.restore_latest(abstract_state(run.task, run.task.config))
    np.testing.assert_array_equal(
        state.task_state["groups"], before["params.consistency_head.found"]
    )
    assert set(state.task_state["groups"].tolist()) == {-1, 0, 1, 2}
    # The groups had no gradient, so every moment that was not 0 is still there.
    moments = [x for name, x in sorted(before.items()) if name.startswith("optimizer") and x.ndim]
    kept = [x for x in jax.tree.leaves(state.optimizer) if x.ndim]
    assert [np.count_nonzero(x) for x in kept] == [np.count_nonzero(x) for x in moments] != []
