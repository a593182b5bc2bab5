import json
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks import _counts, compare, likelihood, routing
from scae_jax import InputError
from scae_jax.kernels.tpu.pallas import Along, launch
from scae_jax.ops import _template_mixture
from tests.helpers import TINY, finish, flags, start


def rows(name):
    return json.loads(Path(name).read_text())["rows"]


@pytest.mark.slow
def test_quick_ops_and_their_comparison(capsys):
    assert routing.main(["--quick", "--json=routing.json", "--routing", "self"]) == 0
    assert likelihood.main(["--quick", "--devices", "1", "2", "--json=here.json"]) == 0
    assert [row["implementation"] for row in rows("here.json")] == ["reference", "cpu"] * 2
    assert all(
        len(row["seconds"]) == 5 and 0 < row["floor_seconds"] < min(row["seconds"])
        for row in rows("routing.json") + rows("here.json")
    )
    assert "choose --config.implementation=" in capsys.readouterr().out

    there = json.loads(Path("here.json").read_text()) | {"device": "a $lent$ one"}
    Path("there.json").write_text(json.dumps(there))
    compare.main(["routing.json", "here.json", "there.json"])
    table = capsys.readouterr().out.splitlines()
    assert "a $lent$ one, s" in table[0]
    assert len(table) == 2 + 8 + 1
    assert Path("comparison.png").stat().st_size


def test_a_wrong_implementation_is_not_timed(monkeypatch, capsys):
    right = _template_mixture._KERNELS["cpu"]
    monkeypatch.setitem(_template_mixture._KERNELS, "cpu", lambda *x: 1.1 * right(*x))
    assert likelihood.main(["--quick", "--implementations", "cpu", "--json=wrong.json"]) == 1
    assert rows("wrong.json")[0]["seconds"] == []
    assert "disagrees" in capsys.readouterr().out


@pytest.mark.slow
def test_quick_train_step():
    finish(start("-m", "benchmarks.train_step", "--quick", "--json=step.json"))
    (row,) = rows("step.json")
    assert len(row["seconds"]) == 20
    assert min(row["megabytes"], row["compile_seconds"], row["floor_seconds"]) > 0
    assert row["floor_seconds"] < min(row["seconds"])


@pytest.mark.exhaustive
def test_every_unusual_size_trains_as_it_is():
    lines = finish(start("-m", "benchmarks.sizes", "--images=300", "--steps=2"), timeout=1800)
    for shape in ("128x128x3", "1x512x1", "32x32x8"):
        assert lines.count(shape) == 2


def test_compare_names_a_wrong_file():
    Path("other.json").write_text("[]")
    with pytest.raises(InputError, match=r"other\.json is not what a benchmark writes"):
        compare.main(["other.json"])


def test_kernel_counts_follow_blocks_and_grids():
    def add(refs):
        refs.total[...] = refs.split[...] + refs.shared[...]

    inputs = {
        "split": (np.ones((3, 5, 7), np.float32), [Along(0)]),
        "shared": (np.ones((5, 7), np.float32), ()),
    }
    jaxpr = jax.make_jaxpr(lambda: launch(add, (3,), inputs, {"total": ((3, 5, 7), [Along(0)])}))()
    assert _counts.kernel_bytes(jaxpr) == (3 + 1 + 3) * 8 * 128 * 4
    assert _counts.kernel_flops(jaxpr) == 3 * 5 * 7
    assert _counts.flops(jax.make_jaxpr(jax.numpy.dot)(np.ones((2, 3)), np.ones((3, 5)))) == 60


@pytest.mark.slow
def test_a_whole_run_is_divided_into_its_phases():
    path, settings = TINY["whole_scae"]
    command = [
        "-m",
        "benchmarks.whole_run",
        f"--config={path}",
        *flags(settings),
        "--json=run.json",
    ]
    finish(start(*command), timeout=600)
    (seconds,) = json.loads(Path("run.json").read_text())["runs"].values()
    whole, rest = seconds.pop("all"), seconds.pop("all but solving")
    assert sum(seconds.values()) == pytest.approx(whole) == rest + seconds["solving"]
    assert min(seconds[x] for x in ("importing", "compiling", "solving", "scoring", "report")) > 0


@pytest.mark.slow
def test_predictions_are_timed_through_each_interface():
    command = ["-m", "benchmarks.predict", "--recipes=em_custom", "--images=2", "--json=calls.json"]
    finish(start(*command), timeout=600)
    found = {row["interface"]: row["again"] is not None for row in rows("calls.json")}
    assert found == {"command": False, "Python": True, "estimator": True, "ONNX": True}
