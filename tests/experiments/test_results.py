import dataclasses
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from experiments import results
from experiments._results_page import _curves
from experiments._run_records import RunRecord
from scae_jax import InputError
from scae_jax.runs._record import Record
from tests.helpers import ROOT, read_config

PAGE = Path("docs/recorded-runs.md")
RUN = ROOT / "tests/stored/version_1/constellation"
ADD = ["--add", str(RUN), "--config=configs/constellation.py", "--role=paper"]


@pytest.fixture
def page():
    Path("docs").mkdir()
    PAGE.write_text("Before\n<!-- table -->\nstale\n<!-- end -->\nAfter\n")
    return PAGE


def test_a_record_names_the_command_that_makes_its_run(page):
    results.main(ADD)
    (path,) = Path("docs/records").iterdir()
    _, _, module, reference, *overrides = shlex.split(json.loads(path.read_text())["command"])
    assert module == "experiments.train"
    again, stored = read_config(reference.partition("=")[2], overrides), Record.read(RUN).config()
    intervals = {x: getattr(stored, x) for x in ("log_every", "eval_every", "checkpoint_every")}
    assert again.with_fields(intervals) == stored


def test_the_table_has_every_seed_with_the_paper_first(page):
    record = RunRecord.of(str(RUN), "configs/constellation.py", "paper")
    runs = [("control", "a.py", 0, 0.9), ("paper", "b.py", 0, 0.1), ("paper", "b.py", 1, 0.4)]
    for role, config, seed, error in runs:
        scores = record.results | {"segmentation_error": error}
        changes = {"role": role, "config": config, "seed": seed, "results": scores}
        dataclasses.replace(record, overrides=[], **changes).write(Path("docs/records"))
    results.main([])
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1], "stale" in lines) == ("Before", "After", False)
    paper, control = (line for line in lines if ".py" in line)
    assert "**25.0** | 0: 10.0, 1: 40.0" in paper
    assert "**90.0** | 0: 90.0" in control


def test_flags_and_baselines_stand_once_below_their_table(page):
    record = RunRecord.of(str(RUN), "configs/constellation.py", "paper")
    scores = record.results | {"baselines": {"hog": {"accuracy": 0.75}}}
    for config, flags in ("a.py", []), ("b.py", ["--config.steps=9"]):
        changes = {"config": config, "overrides": flags, "results": scores}
        dataclasses.replace(record, **changes).write(Path("docs/records"))
    results.main([])
    assert [line for line in page.read_text().splitlines() if line.startswith("- ")] == [
        "- Flags of row 2: `--config.steps=9`",
        "- Baselines: a linear model on HOG 25.0",
    ]


def test_a_run_that_went_on_from_a_model_is_not_quoted_for_its_config(page):
    (scores := Path("scae_jax/runs/shipped/scores.json")).parent.mkdir(parents=True)
    record = RunRecord.of(str(RUN), "configs/constellation.py", "paper")
    for flags in ["--config.steps=9"], ["--config.init_from=other"]:
        dataclasses.replace(record, overrides=flags).write(Path("docs/records"))
    results.main([])
    assert [row["flags"] for row in json.loads(scores.read_bytes())] == [["--config.steps=9"]]


def test_curves_of_one_config_are_told_apart_by_their_flags():
    record = RunRecord.of(str(RUN), "configs/constellation.py", "paper")
    flags = [["--config.steps=9"], ["--config.steps=9", "--config.batch_size=4"]]
    recipes = [[dataclasses.replace(record, overrides=x, curve=[[9, 0.5]])] for x in flags]
    _, labels = _curves({"Points": recipes}).axes[0].get_legend_handles_labels()
    assert labels == ["constellation.py", "constellation.py batch_size=4"]


def test_mistakes_are_named_and_change_nothing(page):
    before = page.read_text()
    with pytest.raises(InputError, match="was not trained from"):
        results.main([*ADD, "--config=configs/mnist.py"])
    with pytest.raises(InputError, match="give --docs"):
        results.main(["--docs=elsewhere"])
    (shutil.copytree(RUN, Path("unscored")) / "results.json").unlink()
    with pytest.raises(InputError, match="no final scores"):
        results.main([*ADD, "--add", "unscored"])
    Path("docs/records").mkdir()
    Path("docs/records/torn.json").write_text("{")
    with pytest.raises(InputError, match=r"torn\.json is no run record"):
        results.main([])
    assert page.read_text() == before


def test_the_documented_table_is_that_of_the_kept_records():
    shutil.copytree(ROOT / "docs", "docs")
    (scores := Path("scae_jax/runs/shipped/scores.json")).parent.mkdir(parents=True)
    results.main([])
    assert scores.read_bytes() == (ROOT / scores).read_bytes()
    assert PAGE.read_text("utf-8") == (ROOT / PAGE).read_text("utf-8")


@pytest.mark.parametrize("name", ["README.md", "docs/results.md"])
def test_a_row_that_links_to_recorded_runs_has_their_figures(name):
    """Published scores are in italics."""
    sections = re.findall(
        r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / PAGE).read_text("utf-8"), re.S | re.M
    )
    recorded = {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-"): re.findall(r"\d+\.\d+", text)
        for title, text in sections
    }
    text = (ROOT / name).read_text("utf-8")
    rows = re.findall(r"^\| \[[^]]*\]\(\S*recorded-runs.md#(\S+)\)(.*)", text, re.M)
    assert rows
    for section, cells in rows:
        figures = re.findall(r"\d+\.\d+", re.sub(r" _.*?_ ", "", cells))
        assert set(figures) <= set(recorded[section]), section
