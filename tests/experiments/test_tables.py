import json
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import scae_jax
from experiments import constellation_errors, sweep, tables, train
from experiments._affnist import read_affnist
from experiments._published import TABLES
from scae_jax.cli import load_config
from tests.helpers import TINY, flags, tiny_arguments


def write_affnist(path, images, labels):
    arrays = {"image": images.reshape(len(images), -1).T, "label_int": labels[None]}
    scipy.io.savemat(path, {"affNISTdata": arrays})


@pytest.mark.parametrize("table", TABLES)
def test_each_row_of_a_table_is_a_config_of_its_own(table):
    configs = [
        load_config(f"configs/{name}", flags(" ".join(row.fields))).to_json()
        for name, rows in TABLES[table].items()
        for row in rows
    ]
    assert len(set(configs)) == len(configs)
    assert not any(rows[0].fields for rows in TABLES[table].values())


def test_affnist_is_read_row_by_row_and_other_files_are_refused():
    images = np.random.default_rng(0).integers(0, 256, (3, 40, 40, 1), np.uint8)
    write_affnist("test.mat", images, np.array([7, 2, 1], np.uint8))
    found, labels = read_affnist(Path("test.mat"))
    assert (found.tolist(), labels.tolist()) == (images.tolist(), [7, 2, 1])
    scipy.io.savemat("other.mat", {"X": images})
    Path("cut.mat").write_bytes(Path("test.mat").read_bytes()[:999])
    for name in "other.mat", "cut.mat", "absent.mat":
        with pytest.raises(scae_jax.InputError, match=f"{name} as affNIST"):
            read_affnist(Path(name))


@pytest.mark.parametrize(
    "rows", ["--row a --row a steps=2", "--row steps=2", "--row a --controls a"]
)
def test_a_sweeps_rows_need_names_of_their_own(rows, capsys):
    with pytest.raises(SystemExit):
        sweep.main(["--config=configs/quickstart.py", *rows.split()])
    assert "each --row takes another name" in capsys.readouterr().err


@pytest.mark.slow
def test_a_table_says_its_cost_and_sets_its_rows_beside_the_published(monkeypatch, capsys):
    (full, *rest), digits = TABLES["scae_2"]["mnist.py"], scae_jax.data.load("digits").test
    monkeypatch.setitem(TABLES, "scae_2", {"mnist.py": [full, rest[2]]})
    images = np.pad(digits.images[:60], [(0, 0), (6, 6), (6, 6), (0, 0)])
    write_affnist("test.mat", images, digits.labels[:60])
    small = flags(f"{TINY['scae'][1]} data.canvas=40")
    arguments = ["scae_2", "--seeds", "0", "--affnist=test.mat", *small]
    assert tables.main(arguments) == 0
    assert re.search(r"(?s)2 runs have 12 steps.* hours here.*Training in", capsys.readouterr().out)

    text = Path("runs/scae_2/table.md").read_text()
    cells = [[x.strip() for x in line.split("|")[1:-1]] for line in text.splitlines()[2:]]
    found = {(row, score): rest for row, score, *rest in cells}
    run = "runs/scae_2/mnist/no%20sparsity,seed=0"
    model, results = scae_jax.load(run), json.loads(Path(run, "results.json").read_text())
    assert (model.config.loss.prior_within, model.config.loss.posterior_between) == (0, 0)
    real = scae_jax.evaluation.matched_accuracy(model.predict(images), digits.labels[:60])
    for score, published, here in [
        ("lin_match", "82", results["lin_match"]),
        ("affnist stand-in", "", results["affine"]["lin_match"]),
        ("affnist", "", real),
    ]:
        assert found["no sparsity", score][:2] == [published, f"{100 * here:.2f}"]
    assert found["full model", "affnist"][0] == "92.2"

    Path("runs/scae_2/table.md").write_text("Mine")
    assert tables.main([*arguments, "--untimed"]) == 0
    assert "Training in" not in capsys.readouterr().out
    assert [x.read_text() for x in sorted(Path("runs/scae_2").glob("*.md"))] == [text, "Mine"]


def test_the_authors_metric_loses_the_points_of_an_object_beyond_its_count():
    owner, presence = np.array([[0, 0, 1, 1, 2]]), np.array([[1, 1, 1, 1, 0]])
    assert constellation_errors.authors_error(np.array([[0, 0, 2, 2, 0]]), owner, presence) == 0.5
    assert constellation_errors.authors_error(np.array([[0, 0, 2, 2, 1]]), owner, presence) == 0


@pytest.mark.slow
def test_constellations_are_diagnosed(capsys):
    assert train.main(tiny_arguments("constellation", "out", "evaluation.examples=500")) == 0
    found = constellation_errors.diagnosis(scae_jax.runs.open_run("out"))
    scored = json.loads(Path("out/results.json").read_text())["segmentation_error"]
    assert found["Error"] == pytest.approx(scored, abs=0.05)  # On other examples.
    assert found["By the authors' metric"] >= found["Error"] - 1e-6
    constellation_errors.main(["--workdirs", "out"])
    assert f"| {100 * found['Error']:.1f} |" in capsys.readouterr().out
