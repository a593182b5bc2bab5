"""What users stored with an earlier release must open, whole, in this one."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import scae_jax
from experiments import train
from scae_jax import InputError
from scae_jax.cli._overrides import command_of, read_config
from scae_jax.runs import open_run
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._record import Record, fields_of
from tests import run_files as runs
from tests.helpers import TINY, assert_close, flags, tiny_arguments, tiny_config
from tests.stored.make import KINDS
from tests.tasks import own

RUNS = [path.parent for path in sorted(Path(__file__).parent.glob("version_?/*/config.json"))]


def named(folder):
    return f"{folder.parent.name} {folder.name}"


@pytest.mark.parametrize(
    "folder", [run for run in RUNS if run.with_suffix(".npz").exists()], ids=named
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
    [
        pytest.param(run, marks=[pytest.mark.slow] * (run.name != "cnn"))
        for run in RUNS
        if run.name in KINDS
    ],
    ids=named,
)
def test_runs_continue(folder):
    shutil.copytree(folder, "run")
    task, settings = KINDS[folder.name]
    assert train.main(tiny_arguments(task, "run", f"{settings} steps=8")) == 0
    assert runs.rows(Path("run"))[:-1] == runs.rows(folder)
    assert runs.results(Path("run"))["step"] == 8


def resumed(folder, reference, settings):
    config, command = (read(reference, flags(settings)) for read in (read_config, command_of))
    config = RunFolder(folder).continued(config, command)
    RunFolder(folder).check_can_continue(config)
    return config


def test_a_run_keeps_what_its_config_used_to_say_unless_the_command_says_otherwise():
    folder, (path, shrink) = (
        Path(__file__).parent / "version_1/constellation",
        TINY["constellation"],
    )
    assert tiny_config("constellation").loss.prior_within == 0
    assert resumed(folder, path, shrink).loss.prior_within == 1
    with pytest.raises(InputError, match=r"loss.prior_within was 1.0, and is now 0.0"):
        resumed(folder, path, f"{shrink} loss.prior_within=0")
    with pytest.raises(InputError, match=r"task was 'constellation'"):
        resumed(folder, "configs/svhn.py", "")


@pytest.mark.parametrize("name", ["custom", "em_custom"])
def test_a_run_of_a_former_recipe_for_own_images_keeps_all_of_it(name):
    """The records are of `--config.data.name=digits --config.steps=2` in version 0.1.0."""
    Path("run").mkdir()
    shutil.copy(Path(__file__).parent / f"version_1/{name}_config.json", "run/config.json")
    command, stored = (f"configs/{name}.py", "data.name=digits steps=2"), Record.read(Path("run"))
    assert fields_of(read_config(command[0], flags(command[1]))) != stored.fields
    assert fields_of(resumed("run", *command)) == stored.fields


def test_a_later_release_knows_a_run_by_its_first_command(monkeypatch):
    shutil.copytree(Path(__file__).parent / "version_2/cnn", "run")
    (path, shrink), record = TINY["cnn"], json.loads(Path("run/config.json").read_text())
    record["command"] = command_of(path, flags(shrink)).as_stored()
    record["config"]["optimizer"]["learning_rate"] = 0.5
    Path("run/config.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"learning_rate was 0\.5"):
        resumed("run", path, shrink)
    monkeypatch.setattr(scae_jax, "__version__", "9.0.0")
    assert resumed("run", path, f"{shrink} eval_every=3").optimizer.learning_rate == 0.5
    with pytest.raises(InputError, match=r"model\.hidden was 8"):
        resumed("run", path, shrink.replace(" model.hidden=8", ""))


def test_the_folder_alone_resumes_a_run():
    shutil.copytree(Path(__file__).parent / "version_1/cnn", "run")
    assert train.main(["--workdir=run", "--config.steps=8"]) == 0
    assert runs.results(Path("run"))["step"] == 8
    assert (
        resumed("run", TINY["cnn"][0], "data.name=digits").steps == 8
    )  # It is still known as an old run.


@pytest.mark.parametrize("version", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_run_of_the_deleted_consistency_loss_is_scored_as_before_but_not_resumed(version):
    shutil.copytree(stored := Path(__file__).parent / f"version_{version}/consistency", "run")
    with pytest.raises(InputError, match=r"consistency loss, which scae-jax 0\.3\.0"):
        train.main(["--workdir=run", "--config.steps=8"])
    assert Path("run/config.json").read_bytes() == (stored / "config.json").read_bytes()
    assert scae_jax.runs.summarize("run").record["data"]["consistency"]["contrast"] == 1

    scores, before = scae_jax.runs.evaluate("run"), runs.results(stored)
    assert scores["squared_error"] == pytest.approx(before["squared_error"], rel=1e-3)
    assert scores["lin_match"] == before["lin_match"]
    Path("run/model.npz").unlink()
    assert_close(scae_jax.load("run").params, scae_jax.load(stored).params, 0)


@pytest.mark.parametrize(
    ("kind", "section", "changes", "task", "field", "value"),
    [
        ("scae", "model", {}, "scae", "consistency.contrast", None),
        ("consistency", "model", {}, "extended_scae", "consistency.contrast", None),
        ("em_capsules", "model", {}, "em_capsules", "model.dropout", None),
        ("em_capsules", "model", {"dropout": 0.5}, "extended_em_capsules", "model.dropout", 0.5),
        ("cnn", "model", {}, "cnn", "model.dropout", 0.5),
        ("cnn", "model", {"local_contrast": 2.0}, "cnn", "model.local_contrast", 2.0),
        ("cnn", "optimizer", {}, "cnn", "model.local_contrast", 0),
        ("search", "model", {}, "extended_constellation", "search_shapes", 3),
    ],
)
def test_a_config_moves_to_an_extensions_task_if_it_used_one(
    kind, section, changes, task, field, value
):
    record = json.loads((Path(__file__).parent / "version_2" / kind / "config.json").read_text())
    record["config"][section] |= changes
    Path("config.json").write_text(json.dumps(record))
    fields = Record.read(Path()).fields
    assert (fields["task"], fields.get(field)) == (task, value)


def test_a_model_of_the_former_example_routing_opens_without_it():
    folder, images = (
        Path(__file__).parent / "version_2/em_capsules",
        scae_jax.data.load("digits").test.images[:4],
    )
    with np.load(folder / "model.npz") as file:
        arrays = {name: x for name, x in file.items() if "beta_" not in name}
    about = json.loads(arrays.pop("about").tobytes())
    for name, path in ("old", "experiments.dynamic_routing:route"), ("own", "own:dynamic_routing"):
        about["config"]["model"]["routing"]["function"] = path
        np.savez(name, about=np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays)
    old, same = scae_jax.load("old.npz"), scae_jax.load("own.npz", trust=own.dynamic_routing)
    assert_close(old.poses(images), same.poses(images))
    assert_close(old.transform(images), same.transform(images))


def test_the_cnn_with_evened_contrast_is_no_longer_a_task_of_its_own():
    record = json.loads((Path(__file__).parent / "version_2/cnn/config.json").read_text())
    record["config"]["model"]["local_contrast"], record["config"]["task"] = 3.0, "extended_cnn"
    Path("config.json").write_text(json.dumps(record))
    config = scae_jax.runs.summarize(".").config
    assert (config.task, config.model.local_contrast) == ("cnn", 3)
