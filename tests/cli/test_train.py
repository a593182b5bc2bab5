import json
import shutil
import struct
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

import scae_jax
from experiments import evaluate, train
from scae_jax import InputError
from scae_jax.evaluation import matched_accuracy
from scae_jax.runs._folder import RunFolder
from tests import run_files as runs
from tests.data import files
from tests.helpers import finish, start, tiny_arguments


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    assert train.main(tiny_arguments("cnn", folder, "checkpoint_every=2")) == 0
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "a run é")


@pytest.mark.slow
def test_svhn_from_files_to_scores_and_pictures(tmp_path):
    files.svhn(tmp_path / "data" / "svhn")
    settings = "data.name=svhn model.parts.alpha=tied model.parts.target=sobel eval_every=4"
    config, _, *overrides = tiny_arguments("scae", "", settings)
    output = finish(start("-m", "experiments.train", config, "--data_dir=data", *overrides))
    for wanted in ("images/s", "left", "cpu implementation", "unofficial", "LIN-MATCH"):
        assert wanted in output
    assert "warn" not in output.lower()

    folder = tmp_path / "runs" / "mnist-paper"
    results, rows = runs.results(folder), runs.rows(folder)
    assert results["presence"] == "prior"
    model, test = scae_jax.load(folder), scae_jax.data.load("svhn", tmp_path / "data").test
    assert results["examples"]["test"] == len(test) == 4
    assert results["lin_match"] == matched_accuracy(model.predict(test.images), test.labels)
    assert [row["step"] for row in rows if {"loss", "seconds_per_step"} <= set(row)] == [2, 4, 6]
    assert [row["step"] for row in rows if "eval/lin_match_prior" in row] == [4]
    assert runs.figures(folder) >= {"templates", "reconstructions", "presence_by_class", "tsne"}
    record = json.loads((folder / "config.json").read_text())
    assert [len(file["sha256"]) for file in record["data"]["files"]] == [64, 64]
    assert record["versions"]["jax"]
    assert record["devices"]["platform"] == "cpu"

    (folder / "results.json").unlink()
    finish(start("-m", "experiments.evaluate", f"--workdir={folder}", cwd=tmp_path.parent))
    assert runs.results(folder) == results


@pytest.mark.parametrize(
    ("task", "figures"), [("em_capsules", {"confusion", "routing"}), ("em_authors", {"confusion"})]
)
@pytest.mark.slow
def test_classifiers_end_with_pictures_and_the_error_of_their_exported_model(task, figures):
    assert train.main(tiny_arguments(task, "run", "eval_every=6 evaluation.max_examples=0")) == 0
    test = scae_jax.data.load("digits").test
    wrong = scae_jax.load("run").predict(test.images) != test.labels
    assert runs.results(Path("run"))["error"] == pytest.approx(wrong.mean(), abs=0.002)
    assert runs.figures(Path("run")) == {"curves", "mistakes", *figures}


def tensorboard_losses(folder):
    (path,) = (folder / "tensorboard").iterdir()
    stream, losses = path.read_bytes(), {}
    while stream:
        end = 12 + struct.unpack_from("<Q", stream)[0]
        event, stream = Event.FromString(stream[12:end]), stream[end + 4 :]
        losses.update((event.step, v.simple_value) for v in event.summary.value if v.tag == "loss")
    return losses


def test_more_steps_extend_a_run_as_if_it_never_stopped(run):
    for folder in (run, "whole"):
        train.main(tiny_arguments("cnn", folder, "steps=10"))
    runs.assert_same_run(run, Path("whole"))
    assert runs.checkpoints(run) == [6, 10]
    assert tensorboard_losses(run) == {row["step"]: row["loss"] for row in runs.rows(run)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [("model.hidden=9", "model.hidden was 8, and is now 9"), ("steps=3", "already at step 6")],
)
def test_a_different_run_is_refused_and_nothing_changes(run, settings, message):
    before = runs.contents(run)
    with pytest.raises(InputError, match=message):
        train.main(tiny_arguments("cnn", run, settings))
    with pytest.raises(InputError, match="task was 'cnn'"):
        train.main(tiny_arguments("scae", run))
    assert runs.contents(run) == before


@pytest.mark.slow
def test_a_second_process_is_refused_in_one_line(run):
    with RunFolder(run).exclusive():
        output = finish(start("-m", "experiments.train", *tiny_arguments("cnn", run)), status=1)
    assert output.startswith("Error: Another process is training")
    assert output.count("\n") == 1


def test_divergence_keeps_the_last_good_checkpoint():
    settings = "checkpoint_every=1 optimizer.learning_rate=1e30"
    with pytest.raises(InputError, match=r"at step 2\. The checkpoint of step 1 is kept"):
        train.main(tiny_arguments("cnn", "run", settings))
    assert runs.checkpoints(Path("run")) == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:50], "config.json is damaged"),
        (
            lambda text: text.replace('"format_version": 4', '"format_version": 99'),
            "newer scae-jax",
        ),
        (lambda text: text.replace('"sha256": "', '"sha256": "0'), "The data differs"),
    ],
)
def test_a_record_that_cannot_be_used(run, change, message):
    (run / "config.json").write_text(change((run / "config.json").read_text()))
    with pytest.raises(InputError, match=message):
        evaluate.main([f"--workdir={run}"])
