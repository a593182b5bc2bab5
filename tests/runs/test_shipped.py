"""The trained models inside the package."""

from pathlib import Path

import numpy as np
import pytest

import scae_jax
from scae_jax import cli
from scae_jax.evaluation import matched_accuracy
from tests.helpers import ROOT
from tests.runs.test_models import Page


def test_the_mnist_model_clusters_the_shipped_digits():
    digits = scae_jax.data.load("digits").test
    clusters = scae_jax.load("mnist").predict(digits.images[..., 0])
    assert matched_accuracy(clusters, digits.labels) > 0.97


@pytest.mark.parametrize(("name", "least"), [("mnist_plain", 0.88), ("mnist_authors", 0.97)])
def test_the_papers_method_clusters_them_without_an_extension(name, least):
    model, digits = scae_jax.load(name), scae_jax.data.load("digits").test
    assert model.config.task == "scae"
    assert matched_accuracy(model.predict(digits.images), digits.labels) > least


@pytest.mark.slow
def test_the_mnist_models_parts_own_the_strokes_and_not_the_paper():
    model, digits = scae_jax.load("mnist"), scae_jax.data.load("digits").test.images[:32]
    owners, canvas = model.segment(digits), np.pad(digits[..., 0], ((0, 0), (6, 6), (6, 6)))
    assert np.mean(owners.part[canvas > 200] >= 0) > 0.9
    assert np.mean(owners.part[canvas == 0] >= 0) < 0.02
    assert min(len(np.unique(x)) for x in owners.part) > 2
    image, row, column = np.nonzero(owners.part >= 0)
    wanted = model.parts(digits).object[image, owners.part[image, row, column]]
    np.testing.assert_array_equal(owners.object[image, row, column], wanted)


def test_the_smallnorb_model_takes_stereo_pairs():
    model = scae_jax.load("smallnorb")
    pairs = np.random.default_rng(0).integers(0, 256, (2, 48, 48, 2), np.uint8)
    assert model.transform(pairs).shape == (2, 5)
    assert np.ptp(model.transform(pairs)) > 0.01


def test_the_smallnorb_model_knows_toys_that_it_never_saw(real_data):
    toys = scae_jax.data.load("smallnorb", real_data).test.at_most(256)
    assert np.mean(scae_jax.load("smallnorb").predict(toys.images) == toys.labels) > 0.92


def test_they_are_small():
    assert max(x.stat().st_size for x in (ROOT / "scae_jax/runs/shipped").glob("*.npz")) < 8e6


@pytest.mark.slow
def test_the_demo_writes_one_whole_page(capsys):
    cli.call("demo", ["--output=new/page.html"])
    assert "of 1,000 digits" in capsys.readouterr().out
    headings = {"Cluster 9", "Embedding", "Confusion matrix", "The parts that were learned"}
    assert headings <= set(Page(Path("new/page.html")).text)
