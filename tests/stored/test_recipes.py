"""Runs that version 0.3.0 made with its recipes for users' own data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import scae_jax
from experiments import train
from tests import run_files as runs
from tests.helpers import assert_close
from tests.stored.recipes import RUNS, answers, arguments

HOME = Path(__file__).parent / "version_3_recipes"


def assert_same_answers(name, model):
    found, wanted = answers(name, model, HOME / "data"), np.load(HOME / f"{name}.npz")
    assert found.keys() == wanted.keys()
    for key, array in wanted.items():
        if array.dtype.kind == "f":
            assert_close(found[key], array, 1e-3)
        else:
            np.testing.assert_array_equal(found[key], array, key)


@pytest.mark.parametrize("name", RUNS)
def test_their_models_give_the_same_answers(name):
    assert_same_answers(name, scae_jax.load(HOME / name))


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_they_resume(name):
    shutil.copytree(HOME / name, "run")
    record, network = Path("run/config.json"), json.dumps(str(HOME / "data/network"))
    record.write_text(record.read_text().replace('"/data/network"', network))
    assert train.main([*arguments(name, "run", HOME / "data"), "--config.steps=5"]) == 0
    assert runs.rows(Path("run"))[:-1] == runs.rows(HOME / name)
    assert runs.results(Path("run"))["step"] == 5


@pytest.mark.slow
def test_evaluating_keeps_the_objects_that_were_stored():
    shutil.copytree(HOME / "custom", "run")
    scae_jax.runs.evaluate(
        "run", data_dir=HOME / "data" / Path(scae_jax.runs.summarize("run").config.data.path).name
    )
    assert_same_answers("custom", scae_jax.load("run"))
