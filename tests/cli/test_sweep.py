import csv
import gzip
import json
import shutil
import statistics
from pathlib import Path

import jax
import numpy as np
import pytest

from experiments import sweep, train
from scae_jax import InputError, load
from tests import run_files as runs
from tests.helpers import tiny_arguments


@pytest.mark.slow
def test_a_sweep_reports_every_seed_survives_divergence_and_picks_up(capsys):
    arguments = [*tiny_arguments("cnn", "out"), "--seeds", "0", "1"]
    arguments += ["--grid", "optimizer.learning_rate", "0.001", "1e30"]
    assert sweep.main(arguments) == 0
    first = Path("out/sweep.json").read_text()
    good = [Path(f"out/optimizer.learning_rate=0.001,seed={seed}") for seed in (0, 1)]
    errors = [runs.results(folder)["error"] for folder in good]
    summary = json.loads(first)["summaries"][0]
    assert (summary["mean"], summary["deviation"]) == (
        statistics.mean(errors),
        statistics.stdev(errors),
    )
    assert "diverged diverged" in capsys.readouterr().out

    shutil.rmtree(good[1])
    assert sweep.main(arguments) == 0
    output = capsys.readouterr().out
    assert [f"Training in {folder}" in output for folder in good] == [False, True]
    assert json.loads(Path("out/sweep.json").read_text())["summaries"][0] == summary


@pytest.mark.slow
def test_one_command_makes_the_table_of_routings():
    arguments = [*tiny_arguments("em_capsules", "out"), "--seeds", "0", "--controls", "pooled"]
    assert sweep.main([*arguments, "--grid", "model.routing.kind", "self"]) == 0
    routed, pooled = csv.DictReader(Path("out/table.csv").read_text().splitlines())
    assert [routed["settings"], pooled["settings"]] == ["model.routing.kind=self", "pooled"]
    assert (float(routed["winner_share"]) > 0, pooled["winner_share"]) == (True, "")
    for row in routed, pooled:
        folder = f"out/{row['settings']},seed=0"
        count = sum(x.size for x in jax.tree.leaves(load(folder).params))
        assert int(row["parameters"]) == count
        assert float(row["error"]) == pytest.approx(runs.results(Path(folder))["error"], abs=1e-4)
        assert float(row["MB"]) > 3 * 4 * count / 1e6  # With Adam's two moments.
        assert float(row["s a step"]) > 0
        assert row["error"] in Path("out/table.md").read_text()
    assert r"winner\_share &" in Path("out/table.tex").read_text()


@pytest.mark.slow
def test_a_sweep_reuses_no_run_of_other_data_and_keeps_an_edited_table():
    images = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)
    labels = np.arange(40) % 2
    np.savez("own.npz", images=images, labels=labels)
    arguments = tiny_arguments("cnn", "out", "data.path=own.npz data.validation_size=0")
    assert sweep.main([*arguments, "--seeds", "0"]) == 0
    first = {path: path.read_bytes() for path in Path("out").glob("*.*")}
    assert len(first) == 4

    np.savez("other.npz", images=~images, labels=labels)
    np.savez("own.npz", images=images, labels=1 - labels)
    for name in "other.npz", "own.npz":
        with pytest.raises(InputError, match="The data differs"):
            sweep.main([*arguments, f"--config.data.path={name}", "--seeds", "1", "0"])
    assert not Path("out/seed=1").exists()

    np.savez("moved.npz", images=images, labels=labels)
    arguments += ["--config.data.path=moved.npz", "--seeds", "0"]
    assert sweep.main(arguments) == 0
    assert {path: path.read_bytes() for path in first} == first

    table = Path("out/table.tex")
    table.write_text(table.read_text().replace("default", "ours"))
    with pytest.raises(InputError, match=r"table\.tex is there already"):
        sweep.main(arguments)
    assert "ours" in table.read_text()


def test_a_mistake_anywhere_in_the_grid_costs_no_training():
    with pytest.raises(InputError, match="steps must be"):
        sweep.main([*tiny_arguments("cnn", "out"), "--grid", "steps", "5", "0"])
    assert not Path("out").exists()


def test_a_profile_holds_the_steps():
    train.main([*tiny_arguments("cnn", "run"), "--profile"])
    (trace,) = Path("run/profile").rglob("perfetto_trace.json.gz")
    assert b"hlo_op" in gzip.decompress(trace.read_bytes())
