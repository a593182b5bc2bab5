"""The manifest that every source becomes, and the splits that are made from it."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import scae_jax
from experiments import train
from scae_jax import InputError, cli
from scae_jax.tasks._images import ImageDataConfig, ImageSplits
from tests import run_files as runs
from tests.data.own.samples import files, load, noise, save, tree
from tests.helpers import read_config, tiny_arguments, tiny_config

AWKWARD = ["=1+1", "'=2", "NA", "a;b", "1.0", "1", "-x", "#猫", 'a,"b"']


def folder_of_awkward_classes():
    for n in range(4 * len(AWKWARD)):
        save(f"set/{AWKWARD[n % len(AWKWARD)]}/{n}.png", noise(n))
    return "set"


def table_of_several_labels():
    tree("a", count=12)
    cells = ["cat", "dog;cat", "", "[]"] * 3
    rows = [f"a/{n}.png,{cell},p{n // 2}" for n, cell in enumerate(cells)]
    Path("set/list.csv").write_text("\n".join(["file,label,patient", *rows]))
    return "set/list.csv"


def archive():
    np.savez(
        "set.npz",
        x_train=noise(0, (8, 6, 6)),
        y_train=[0, 1] * 4,
        x_test=noise(1, (2, 6, 6)),
        y_test=[1, 0],
    )
    return "set.npz"


@pytest.mark.parametrize("write", [folder_of_awkward_classes, table_of_several_labels, archive])
def test_a_manifest_gives_back_the_data_that_it_was_written_from(write):
    path = write()
    cli.call("inspect", [path, "--config.data.test_share=0.3"])
    wanted = load(path, test_share=0.3)
    for manifest in ("manifest.csv", wanted.manifest):
        found = load(path, manifest=manifest, test_share=0.5)
        assert (found.sources, found.class_names) == (wanted.sources, wanted.class_names)
        assert found.manifest == wanted.manifest
    with Path("manifest.csv").open(encoding="utf-8", newline="") as file:
        assert not any(cell.startswith(("=", "-x")) for row in csv.reader(file) for cell in row)


def test_edits_are_obeyed_and_never_overwritten():
    tree("cat dog", count=2)
    cli.call("inspect", ["set"])
    edited = "file;label;split\ncat/0.png;fox;train\ncat/1.png;;\ndog/2.png;dog;test\n"
    Path("manifest.csv").write_text(edited)
    dataset = load(manifest="manifest.csv")
    assert (files(dataset.train), files(dataset.test)) == (
        ["cat/0.png", "cat/1.png"],
        ["dog/2.png"],
    )
    assert (dataset.class_names, dataset.train.labels.tolist()) == (("dog", "fox"), [1, -1])
    cli.call("inspect", ["set"])
    with pytest.raises(InputError, match="is not what this command wrote"):
        cli.call("inspect", ["set", "--manifest=manifest.csv"])
    assert Path("manifest.csv").read_text() == edited
    assert "cat/0.png,cat" in Path("manifest-2.csv").read_text()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"name": ["a"]}, "is no manifest"),
        ({"row": [0, 10]}, "lists row 10, but set.npz has 10"),
        ({"row": ["x"]}, "Row 0 of manifest names no row"),
        ({"row": [0], "split": ["later"]}, "has the split 'later'"),
        ({"row": [0, 1], "label": ["a"]}, "dict of columns"),
    ],
)
def test_mistakes_in_a_manifest(columns, message):
    with pytest.raises(InputError, match=message):
        load(archive(), manifest=columns)


def test_columns_from_python():
    tree(".", count=12)
    columns = {"file": [Path(f"set/{n}.png") for n in range(12)], "label": [1.0, 2.0, np.nan] * 4}
    assert scae_jax.data.load(columns, test_share=0).train.labels.tolist() == [0, 1, -1] * 4
    config = tiny_config("cnn", "data.test_share=0.25")
    assert scae_jax.train(config, "run", data=columns).classes.tolist() == [1, 2]


def copies(times, root="set"):
    for n in range(40):
        for copy in range(times):
            save(f"{root}/{'ab'[n % 2]}/{n}-{copy}.{['png', 'bmp'][copy % 2]}", noise(n))


def originals(split):
    return {name.partition("-")[0] for name in files(split)}


@pytest.mark.parametrize("fields", [{"validation_size": 30}, {"curve_share": 0.2}])
def test_copies_stay_on_one_side_of_every_split(fields):
    copies(5)
    found = ImageSplits(ImageDataConfig(path="set", **fields), None)
    parts = found.train, found.for_monitoring()[1], found.held_out("test")[1]
    assert min(map(len, parts)) >= 20
    assert sum(len(originals(part)) for part in parts) == 40


def test_the_verdict_says_that_a_given_split_leaks():
    copies(1, "set/train")
    copies(1, "set/test")
    train.main(tiny_arguments("cnn", "run", "data.path=set"))
    assert (
        "LEAKS, which flatters the score: 40 of the 40" in runs.results(Path("run"))["verdict"][1]
    )
    tree("train/cat/ann train/dog/bob test/cat/ann test/dog/cy", root="people")
    found = ImageSplits(ImageDataConfig(path="people", layout="split/class/group"), None)
    (line,) = found.leaks(*found.held_out(None))
    assert "4 of the 8 test images have another of their group" in line


def test_the_classifier_for_own_images_trains_on_every_training_image():
    tree("train/cat train/dog test/cat", count=20)
    config = read_config("configs/em_custom.py", ["--config.data.path=set"])
    assert len(ImageSplits(config.data, None).train) == 40


def test_a_run_keeps_its_manifest_and_knows_when_its_data_changes(monkeypatch):
    tree("cat dog", count=10)
    arguments = tiny_arguments("cnn", "run", "data.path=set")
    train.main(arguments)
    assert load(manifest="run/manifest.csv").sources == load(test_share=0.1).sources
    Path("set/dog").rename("set/wolf")
    for attempt in (
        lambda: train.main([*arguments, "--config.steps=7"]),
        lambda: scae_jax.runs.evaluate("run"),
    ):
        with pytest.raises(InputError, match=r"The data differs.*init_from"):
            attempt()
    Path("set/wolf").rename("set/dog")

    shutil.copytree("set/cat", "set/fox")
    with pytest.raises(InputError, match="The data differs"):
        train.main([*arguments, "--config.steps=7"])
    assert scae_jax.runs.evaluate("run")["examples"] == {"test": 2}
    monkeypatch.setattr(scae_jax, "__version__", "9.0.0")  # Whose reader may be another.
    assert train.main([*arguments, "--config.steps=7"]) == 0
    assert scae_jax.load("run").classes.tolist() == ["cat", "dog"]
