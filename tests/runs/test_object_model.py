"""What a user does with objects, through the shipped model of turned digits."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import scae_jax
from experiments._derived_sets import turned
from scae_jax import InputError, cli
from scae_jax.cli._predict import main as predict
from scae_jax.evaluation._turning import turns_and_mirrors
from tests import run_files as runs

DIGITS = turned(scae_jax.data.load("digits").test.at_most(120), 0)


@pytest.fixture(scope="module")
def model():
    return scae_jax.load("mnist_turned")


def gaps(first, second):
    return np.abs((first - second + 180) % 360 - 180)


def test_an_object_turns_anticlockwise_with_its_image(model):
    images = DIGITS.images[DIGITS.labels == 3]
    quarter = np.rot90(images, axes=(1, 2))
    first, second = model.detect(images), model.detect(quarter)
    np.testing.assert_array_equal(first.cluster, second.cluster)
    assert gaps(second.angle, first.angle + 90).max() < 1
    offsets = first.angle - DIGITS.attributes["angle"][DIGITS.labels == 3]
    assert np.median(gaps(offsets[:, None], offsets)) < 20
    assert np.abs(model.upright(images) - model.upright(quarter)).mean() < 0.01


@pytest.mark.parametrize(("zoom", "padding"), [(1, 0), (3, 0), (2, 30)])
def test_places_are_in_the_inputs_own_pixels(model, zoom, padding):
    images = DIGITS.images[:8, ..., 0].repeat(zoom, 1).repeat(zoom, 2)
    images = np.pad(images, [(0, 0), (0, 0), (padding, 0)])
    found, ink = model.detect(images), images > 100
    assert found.image.tolist() == list(range(8))
    assert ((found.mask & ink).sum((1, 2)) / (found.mask | ink).sum((1, 2))).min() > 0.6
    for row, (down, across) in enumerate(map(np.nonzero, ink)):
        box, middle = (
            (across.min(), down.min(), across.max() + 1, down.max() + 1),
            found.pose[row, :, 2],
        )
        np.testing.assert_allclose(found.box[row], box, atol=2 * zoom)
        np.testing.assert_allclose(middle, [across.mean(), down.mean()], atol=2 * zoom)
        np.testing.assert_allclose(found.parts[row, ..., 2].mean(0), middle, atol=5 * zoom)


def test_noise_and_blanks_score_low_and_hold_no_object(model):
    odd = np.random.default_rng(0).integers(0, 256, (4, 50, 50, 1), np.uint8)
    odd[0], odd[1] = 0, 255
    assert model.score_samples(odd).max() < model.score_samples(DIGITS.images[:20]).min()
    assert model.transform(odd).max() < 0.5
    assert model.detect(np.concatenate([odd, DIGITS.images[:1]])).image.tolist() == [4]
    assert model.detect(odd).mask.shape == (0, 50, 50)


def test_one_label_for_each_cluster_gives_a_classifier_that_can_be_stored(model):
    typical, names = model.typical(DIGITS.images), np.array(list("abcdefghij"))[DIGITS.labels]
    assert model.predict(DIGITS.images[typical]).tolist() == list(range(10))
    model.name_clusters(DIGITS.images[typical], names[typical]).save("named.npz")
    assert np.mean(scae_jax.load("named.npz").predict(DIGITS.images) == names) > 0.88
    with pytest.raises(InputError, match="one label for each"):
        model.name_clusters(DIGITS.images, names[:3])


def test_drawn_objects_are_found_again_at_their_angle(model):
    three = model.predict(DIGITS.images[DIGITS.labels == 3][:1])[0]

    def found(drawn):
        drawn = (drawn - np.median(drawn)).clip(0)
        return model.detect(np.pad(drawn, [(0, 0), (16, 16), (16, 16), (0, 0)]))

    drawn = found(model.draw(three, angle=[0, 60, 200]))
    assert drawn.cluster.tolist() == [three] * 3
    assert gaps(drawn.angle, np.array([0, 60, 200])).max() < 16
    assert np.sum(found(model.sample(np.full(12, three))).cluster == three) > 8
    plain, bent = model.draw(three, deformation=[[0], [2]])
    np.testing.assert_allclose(plain, model.draw(three), atol=1e-5)
    assert np.abs(plain - bent).max() > 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"clusters": 10}, "from 0 to 9"), ({"clusters": 0, "deformation": [0] * 25}, "have 24")],
)
def test_what_cannot_be_drawn_is_refused(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.draw(**arguments)


@pytest.mark.slow
def test_predict_writes_each_object_in_the_pixels_of_its_file(model):
    Path("in").mkdir()
    images = [DIGITS.images[0, ..., 0], DIGITS.images[1, ..., 0].repeat(2, 0).repeat(2, 1)]
    for name, image in zip("abc", [*images, 0 * images[0]], strict=True):
        Image.fromarray(image).save(f"in/{name}.png")
    predict(["--model=mnist_turned", "--input=in", "--objects=objects.csv"])
    rows = list(csv.DictReader(Path("objects.csv").read_text().splitlines()))
    assert [row["file"] for row in rows] == ["a.png", "b.png"]
    for row, image in zip(rows, images, strict=True):
        found, lengths = model.detect(image[None]), [int(x) for x in row["mask"].split()]
        assert float(row["angle"]) == pytest.approx(found.angle[0], abs=0.5)
        assert [int(row[x]) for x in ("xmin", "ymin", "xmax", "ymax")] == found.box[0].tolist()
        mask = np.repeat(np.arange(len(lengths)) % 2, lengths).reshape(image.shape).T
        assert np.mean(mask != found.mask[0]) < 0.002

    np.save("in.npy", DIGITS.images[:2].repeat(2, 1).repeat(2, 2))
    predict(["--model=mnist_turned", "--input=in.npy", "--objects=objects.csv"])
    assert (
        list(csv.DictReader(Path("objects.csv").read_text().splitlines()))[1]["xmax"]
        == rows[1]["xmax"]
    )


def test_only_turned_images_seem_to_need_the_search():
    digits = scae_jax.data.load("digits").test.at_most(600)
    assert turns_and_mirrors(digits.images) == (False, False)
    assert turns_and_mirrors(turned(digits, 0).images) == (True, False)
    assert turns_and_mirrors(
        np.concatenate([digits.images[:300], digits.images[300:, :, ::-1]])
    ) == (
        False,
        True,
    )


@pytest.mark.slow
def test_turned_digits_are_clustered_without_being_told_and_a_number_is_proposed():
    digits = scae_jax.data.load("digits").train
    digits = turned(digits.take(np.isin(digits.labels, [0, 3, 4])).at_most(450), 0)
    config = cli.load_config("configs/custom.py", ["--config.steps=60", "--config.clusters=3"])
    config.model.objects.angles = 12
    found = scae_jax.train(config, "run", data=digits.images).predict(digits.images)
    assert scae_jax.evaluation.matched_accuracy(found, digits.labels) > 0.95
    results = runs.results(Path("run"))
    assert (results["views"]["turns"], results["proposed_clusters"]) == (True, 3)
    assert "How many clusters?" in Path("run/report.html").read_text(encoding="utf-8")
    spare = scae_jax.runs.evaluate("run", clusters=8, data=digits.images)
    assert spare["views"]["turns"]  # Though sorting each digit by its angle would fill them.


@pytest.mark.slow
def test_upright_photographs_that_fall_into_no_classes_are_not_taken_for_turned(real_data):
    photographs = scae_jax.data.load("cifar10", real_data).train.at_most(1500).images
    assert turns_and_mirrors(photographs)[0]  # So it is solving that has to drop the turns.
    config = cli.load_config("configs/custom.py:control", ["--config.clusters=10"])
    scae_jax.train(config, "run", data=photographs)
    assert not runs.results(Path("run"))["views"]["turns"]
