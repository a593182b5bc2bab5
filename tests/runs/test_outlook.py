"""A run says what to expect of it."""

import json
import re
from pathlib import Path

import pytest

from experiments import train
from scae_jax.runs import _outlook
from scae_jax.tasks import ScoringTime
from tests.helpers import read_config, tiny_arguments

NONE = ScoringTime()


@pytest.fixture
def scores(monkeypatch):
    usual = {"flags": [], "task": "scae", "data": "svhn", "role": "paper", "score": "LIN-MATCH"}
    usual |= {"seeds": 1, "steps": 7000, "minutes": 12}
    rows = [
        {"config": "configs/svhn.py", "mean": 0.1, "steps": 1000, "flags": ["--config.steps=1000"]},
        {"config": "configs/svhn.py", "mean": 0.2, "steps": 5000, "flags": ["--config.steps=5000"]},
        {"config": "plain.py", "mean": 0.3},
        {"config": "fast.py", "mean": 0.7, "role": "extension", "seeds": 3},
        {"config": "control.py", "mean": 0.9, "role": "control"},
        {"config": "slow.py", "mean": 0.9, "minutes": 500},
        {"config": "digits.py", "mean": 0.9, "data": "mnist"},
        {"config": "classifier.py", "mean": 0.9, "task": "cnn"},
    ]
    Path("scores.json").write_text(json.dumps([usual | row for row in rows]))
    monkeypatch.setattr(_outlook, "_SCORES", Path("scores.json"))


def test_the_longest_run_on_the_same_data_is_quoted(scores):
    config = read_config("svhn:paper", [])
    text = _outlook.score_reached(config, "configs/svhn.py")
    assert "has reached LIN-MATCH 20.0% after 5,000 steps (one seed)" in text
    other = read_config("svhn:paper", ["--config.data.name=cifar10"])
    assert "no score on record" in _outlook.score_reached(other, "configs/svhn.py")


def test_only_a_long_run_names_a_shorter_config(scores):
    config = read_config("svhn:paper", [])
    assert _outlook.time_ahead(config, 0, 0.002, NONE) == (
        "The next score comes at step 5,000, in about 10 s. "
        "The run ends in about 10 minutes, with its scores and its report."
    )
    text = _outlook.time_ahead(config, 6000, 1.2, NONE)
    assert "next score comes at step 10,000, in about 80 minutes" in text
    assert "ends in about 98 hours" in text
    assert "--config=fast.py, with our extension, has reached LIN-MATCH 70.0%" in text
    other = read_config("svhn:paper", ["--config.data.name=cifar10"])
    assert _outlook.time_ahead(other, 0, 1.2, NONE).endswith("An hour here is --config.steps=3000.")


def test_the_time_left_covers_every_score_and_the_report():
    config = read_config("svhn", ["--config.steps=2000", "--config.eval_every=1000"])
    left = [
        _outlook.seconds_left(config, x, 0.01, ScoringTime(7, 30)) for x in (0, 1000, 1001, 2000)
    ]
    assert left == pytest.approx([20 + 14 + 30, 10 + 14 + 30, 9.99 + 7 + 30, 7 + 30])


@pytest.mark.parametrize(
    "name", ["svhn:paper", "mnist", "cifar10", "em_smallnorb", "constellation"]
)
def test_the_papers_configs_have_a_shorter_one(name):
    shorter = re.search(
        r"--config=([\w/.:]+)", _outlook.time_ahead(read_config(name, []), 0, 9, NONE)
    )
    assert read_config(shorter[1], []).steps < read_config(name, []).steps


@pytest.mark.slow
def test_the_command_says_it_once(capsys, monkeypatch):
    monkeypatch.setattr("scae_jax.runs._loop.usable_cores", lambda: 1)  # Nothing is beside it.
    assert train.main(tiny_arguments("cnn", "run")) == 0
    output = capsys.readouterr().out
    assert output.count("configs/cnn_smallnorb.py has no score on record for this data.") == 1
    assert output.count("The run ends in about") == 1
