import gzip
import json
import shutil
import statistics
from pathlib import Path

import pytest

from experiments import sweep, train
from scae_jax import InputError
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
    assert [str(folder) in output for folder in good] == [False, True]
    assert Path("out/sweep.json").read_text() == first


def test_a_mistake_anywhere_in_the_grid_costs_no_training():
    with pytest.raises(InputError, match="steps must be"):
        sweep.main([*tiny_arguments("cnn", "out"), "--grid", "steps", "5", "0"])
    assert not Path("out").exists()


def test_a_profile_holds_the_steps():
    train.main([*tiny_arguments("cnn", "run"), "--profile"])
    (trace,) = Path("run/profile").rglob("perfetto_trace.json.gz")
    assert b"hlo_op" in gzip.decompress(trace.read_bytes())
