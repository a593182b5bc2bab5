"""No slip of the hand costs a user a model, a report or their data."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from experiments import evaluate, export, robustness, sweep, train, viewpoints
from scae_jax import InputError, cli
from scae_jax.runs import _folder
from tests.helpers import ROOT, read_config, tiny_arguments


@pytest.fixture
def run():
    return Path(shutil.copytree(ROOT / "tests/stored/version_2/cnn", "run"))


def test_a_model_without_checkpoints_is_not_trained_over(run):
    shutil.rmtree(run / "checkpoints")
    before = (run / "model.npz").read_bytes()
    with pytest.raises(InputError, match="init_from=run"):
        train.main(tiny_arguments("cnn", run, "steps=2"))
    assert (run / "model.npz").read_bytes() == before


def test_a_missing_model_is_written_again_and_a_failed_scoring_keeps_the_report(run, monkeypatch):
    (run / "report.html").write_text("step 6</title>")
    (run / "model.npz").unlink()
    assert train.main(tiny_arguments("cnn", run)) == 0
    assert (run / "model.npz").exists()

    before = (run / "report.html").read_bytes()
    monkeypatch.setattr(_folder, "save_figure", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        evaluate.main([f"--workdir={run}"])
    assert (run / "report.html").read_bytes() == before


@pytest.mark.parametrize("flag", ["output", "details"])
@pytest.mark.parametrize("victim", ["run/model.npz", "data.npz", "labels.csv"])
def test_predictions_replace_only_predictions(run, flag, victim):
    np.savez("data.npz", images=np.zeros((2, 28, 28), np.uint8))
    shutil.copy("data.npz", "new.npz")
    Path("labels.csv").write_text("file,label\na.png,cat\n")
    before = Path(victim).read_bytes()
    with pytest.raises(InputError, match="is there already"):
        cli.call("predict", ["--model=run", "--input=new.npz", f"--{flag}={victim}"])
    assert Path(victim).read_bytes() == before


def test_outputs_replace_their_own_kind_and_no_data(run):
    np.savez("data.npz", images=np.zeros((2, 28, 28), np.uint8))
    for _ in range(2):
        cli.call("predict", ["--model=run", "--input=data.npz", "--details=details.npz"])
        export.main(["--model=run"])
        export.main(["--model=run", "--output=model.onnx"])
    with pytest.raises(InputError, match="is not a model"):
        export.main(["--model=run", "--output=data.npz"])
    assert list(np.load("data.npz")) == ["images"]


def swept():
    sweep.main(tiny_arguments("cnn", "."))


COMMANDS = {
    **dict.fromkeys(("sweep.json", "table.md", "table.csv", "table.tex"), swept),
    "model.npz": lambda: export.main(["--model=run"]),
    "model.onnx": lambda: export.main(["--model=run", "--output=model.onnx"]),
    "predictions.csv": lambda: cli.call("predict", ["--model=run", "--input=new.npz"]),
    "index.html": lambda: cli.call("demo", ["--output=index.html"]),
    "robustness.json": lambda: robustness.main(["--workdir=run", "--output=."]),
    "robustness.png": lambda: robustness.main(["--workdir=run", "--output=."]),
    "viewpoints.json": lambda: viewpoints.main(["--workdir=."]),
    "viewpoints.png": lambda: viewpoints.main(["--workdir=."]),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_replaces_a_users_file_or_works_before_it_says_so(run, name):
    Path(name).write_text("Mine")
    with pytest.raises(InputError, match=f"{name} is there already"):
        COMMANDS[name]()
    assert Path(name).read_text() == "Mine"
    assert set(Path().iterdir()) == {run, Path(name)}


def test_an_output_is_told_from_a_users_file_of_the_same_format(run):
    cli.save_figure(Path("ours.png"), Figure())
    Figure().savefig("theirs.png")
    cli.write_json(Path("ours.json"), {"rows": []})
    Path("theirs.json").write_text('{"rows": []}')
    Path("ours.csv").write_bytes(b"file,prediction,confidence\r\na.png,cat,0.9\r\n")
    Path("theirs.csv").write_bytes(b"file,prediction,confidence,checked\r\na.png,cat,0.9,no\r\n")
    for suffix, kind in {"png": "figure", "json": "results", "csv": "predictions"}.items():
        assert cli.output_file(f"ours.{suffix}", replaces=kind) == Path(f"ours.{suffix}")
        with pytest.raises(InputError, match="is there already"):
            cli.output_file(f"theirs.{suffix}", replaces=kind)
    with pytest.raises(InputError, match="is there already"):
        cli.output_file(run / "config.json", replaces="results")


def test_an_export_leaves_the_model_of_another_run(run):
    before = (run / "model.npz").read_bytes()
    with pytest.raises(InputError, match="another run"):
        export.main(["--model=mnist", "--output=run/model.npz"])
    assert (run / "model.npz").read_bytes() == before


def test_a_bare_flag_is_no_path():
    with pytest.raises(InputError, match=r"data\.path needs a value"):
        read_config("custom", ["--config.data.path", "--config.steps=2"])
