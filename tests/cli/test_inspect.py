"""The summary of what was understood, before training and by itself."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments import train
from scae_jax import InputError, cli
from scae_jax.plots import contact_sheet
from scae_jax.tasks._images import ImageDataConfig, ImageSplits
from tests import run_files as runs
from tests.data.own.samples import folder, load, save, splits, tree
from tests.runs.test_models import arguments


def multi_label():
    rows = [f"{name},{'ab'[n % 2]}" + ";c" * (n < 5) for n, name in enumerate(folder(count=20))]
    Path("set/list.csv").write_text("\n".join(["file,label", *rows]))
    return "set/list.csv"


def test_it_prints_the_summary_and_writes_only_the_sheet_and_the_manifest(capsys):
    tree("train/cat train/cat train/dog val/cat test/dog")
    cli.call("inspect", ["set", "--config.data.image_size=5"])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:5] == [
        "Read 20 images as 5x5x1, in 2 classes.",
        "train validation test",
        "cat 8 4 0",
        "dog 4 0 4",
        "all images 12 4 4",
    ]
    for fact in ("6x6 pixels are scaled to fit 5x5", "0..255 is black"):
        assert any(fact in line for line in lines)
    assert {path.name for path in Path().iterdir()} == {"set", "contact_sheet.png", "manifest.csv"}
    assert Image.open("contact_sheet.png").width > 500
    with pytest.raises(InputError, match="would be read as data"):
        cli.call("inspect", ["set", "--output=set/train/a.png"])


def test_the_sheet_has_a_row_for_each_class():
    for n, name in enumerate(["$a", "_b"]):
        save(f"set/{name}/0.png", np.full((4, 4), 100 * n, np.uint8))
    dataset = load()
    (axes,) = contact_sheet(splits(dataset), dataset.class_names).axes
    assert axes.images[0].get_array()[[0, 5], 0, 0].tolist() == [0, 100]
    assert [label.get_text() for label in axes.get_yticklabels()] == [r" \$a", " _b"]


def test_a_given_validation_set_is_what_training_watches():
    tree("train/cat train/dog val/cat test/dog test/cat")
    found = ImageSplits(ImageDataConfig(path="set", validation_size=2), None)
    assert (len(found.train), found.held_out(None)[0]) == (8, "validation")
    assert (len(found.for_monitoring()[1]), len(found.held_out("test")[1])) == (4, 8)


def test_images_for_the_curves_are_whole_groups_that_training_never_sees():
    tree(" ".join(f"{kind}/{kind}{n}" for kind in ("cat", "dog") for n in range(5)))
    found = ImageSplits(
        ImageDataConfig(path="set", layout="class/group", test_share=0.2, curve_share=0.25), None
    )
    parts = found.train, found.for_monitoring()[1], found.held_out(None)[1]
    assert [len(part) for part in parts] == [24, 8, 8]
    assert len({name for part in parts for name in part.attributes["group"]}) == 6 + 2 + 2
    assert sum(len(set(part.attributes["group"])) for part in parts) == 10


@pytest.mark.slow
def test_multi_label_data_is_clustered():
    assert train.main(arguments("scae", "run", multi_label(), "clusters=2")) == 0
    assert runs.results(Path("run"))["lin_match"] is None


def test_names_are_never_drawn_as_boxes(capsys):
    """One letter is in fonts for Chinese, if any is installed, and the other in none."""
    tree("猫 \U0010fffd dog")
    cli.call("inspect", ["set"])
    assert "#2 is \U0010fffd" in capsys.readouterr().out
    dataset = load()
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each glyph that it lacks.
        contact_sheet(splits(dataset), dataset.class_names).savefig("sheet.png")
