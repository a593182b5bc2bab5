"""No slip of the hand costs a user a model, a report or their data."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from experiments import evaluate, export, train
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
    with pytest.raises(InputError, match="is not a model"):
        export.main(["--model=run", "--output=data.npz"])
    assert list(np.load("data.npz")) == ["images"]


def test_a_bare_flag_is_no_path():
    with pytest.raises(InputError, match=r"data\.path needs a value"):
        read_config("custom", ["--config.data.path", "--config.steps=2"])
