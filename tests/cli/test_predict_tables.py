"""A model reads a table of values as training read its own."""

import csv
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import scae_jax
from scae_jax import InputError, cli
from tests.data.own.test_value_tables import HEADINGS, WAVES, labelled, write

pytestmark = pytest.mark.slow


def train(name, rows, steps, **fields):
    config = scae_jax.configs.get(name)
    config.update(steps=steps, data={"path": write(rows), **fields})
    return scae_jax.train(config, "run")


def predict(rows, *flags):
    cli.call("predict", ["--model=run", f"--input={write(rows, 'new.csv')}", *flags])
    return list(csv.reader(Path("predictions.csv").read_text().splitlines()))[1:]


def test_named_features_are_found_by_name():
    cancer = load_breast_cancer()
    rows = [[*cancer.feature_names, "benign"], *np.column_stack([cancer.data, cancer.target])]
    train("em_features", rows[:401], 100)
    new = [rows[0], *rows[401:]]
    answers = predict(new)
    assert np.mean([int(row[1]) for row in answers] == cancer.target[400:]) > 0.9
    assert predict([[7 * n or "age", *row[-2::-1]] for n, row in enumerate(new)]) == answers
    assert predict(cancer.data[400:]) == answers
    with pytest.raises(InputError, match="lacks the columns 'mean radius'"):
        predict([row[1:] for row in new])


def test_a_row_of_times_gets_no_answer():
    bands = np.round(400 + np.cumsum(np.abs(WAVES[0])), 2)
    model = train("em_signals", labelled(bands), 2)
    answers = predict(WAVES[:6])
    assert [row[1] for row in answers] == model.predict(WAVES[:6]).tolist()
    assert predict([bands, *WAVES[:6]]) == answers
    assert predict([HEADINGS["seconds"], *WAVES[:6]]) == answers
    assert predict([bands + 100, *WAVES[:6]], "--headings=yes") == answers
