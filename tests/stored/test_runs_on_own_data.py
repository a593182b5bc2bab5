"""Runs that version 0.2.0 began on a user's data, before runs had a manifest."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import scae_jax
from experiments import train
from scae_jax import InputError
from tests import run_files as runs
from tests.helpers import assert_close
from tests.stored.own_data import RUNS, arguments

HOME = Path(__file__).parent / "version_2_own_data"


@pytest.mark.parametrize("name", RUNS)
def test_they_open_without_their_data_from_their_model_or_their_checkpoint(name):
    shutil.copytree(HOME / name, "unfinished", ignore=shutil.ignore_patterns("model.npz"))
    for folder in (HOME / name, "unfinished"):
        found = scae_jax.load(folder).transform(RUNS[name][2])
        assert_close(found, np.load(HOME / f"{name}.npy"), 2e-3)  # They rounded to bytes.


@pytest.mark.slow
@pytest.mark.parametrize("name", ["folder", "table", "array"])
def test_they_resume_on_the_same_data(name):
    shutil.copytree(HOME / name, "run")
    assert train.main([*arguments(name, "run", HOME / "data"), "--config.steps=5"]) == 0
    assert runs.results(Path("run"))["step"] == 5
    assert json.loads(Path("run/config.json").read_text())["config"]["data"]["curve_share"] == 0.1
    assert Path("run/manifest.csv").exists()


@pytest.mark.slow
def test_one_whose_data_was_rounded_names_the_way_on():
    shutil.copytree(HOME / "deep_array", "run")
    with pytest.raises(InputError, match=r"an earlier release.*--config\.init_from=run"):
        train.main([*arguments("deep_array", "run", HOME / "data"), "--config.steps=5"])
    assert (
        train.main([*arguments("deep_array", "next", HOME / "data"), "--config.init_from=run"]) == 0
    )
