"""Classifiers of multi-label data, and the decoder, from training to predictions."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import scae_jax
from experiments import robustness, train
from scae_jax import InputError, cli
from tests import run_files as runs
from tests.helpers import assert_close, flags, tiny_arguments
from tests.runs.test_models import table

pytestmark = pytest.mark.slow

NAMES = np.array(["0", "1", "2"])


def shapes(count, seed):
    """Any of three shapes, each at a place of its own."""
    random = np.random.default_rng(seed)
    marks = np.unpackbits(random.integers(1, 8, (count, 1), np.uint8), axis=1)[:, -3:].astype(bool)
    drawn = np.zeros((3, 20, 20))
    drawn[0, 3:5, 3:17] = drawn[1, 11:15, 11:15] = drawn[2, 8:18, 4:6] = 200
    return np.uint8(np.tensordot(marks, drawn, 1) + random.integers(0, 40, (count, 20, 20))), marks


IMAGES, MARKS = shapes(200, seed=0)
NEW_IMAGES, NEW_MARKS = shapes(40, seed=1)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    np.savez(home / "set.npz", images=IMAGES, labels=MARKS)
    settings = (
        f"data.path={home / 'set.npz'} steps=1000 batch_size=16 eval_every=500 model.channels=8 "
        "model.primary_types=4 model.conv_types=4,4 model.decoder=32 model.resolution=16 "
        "data.max_shift=0 data.distortion.rotation=0 data.distortion.scale=0"
    )
    arguments = ["--config=configs/em_custom.py", f"--workdir={home / 'run'}", *flags(settings)]
    assert train.main(arguments) == 0
    return home


@pytest.fixture(scope="module")
def model(home):
    return scae_jax.load(home / "run")


def test_it_learns_every_label_and_reports_them(home, model):
    assert (model.predict(NEW_IMAGES) == NEW_MARKS).all(axis=1).mean() > 0.9
    results = runs.results(home / "run")
    assert min(results["f1"], results["mean_average_precision"]) > 0.9
    assert (
        results["baselines"]["chance"]["accuracy"] < 0.4 < results["baselines"]["hog"]["accuracy"]
    )
    assert {"precision_and_recall", "pose_entries", "reconstructions"} <= runs.figures(home / "run")


def test_predictions_name_the_classes(home, model):
    np.save("new.npy", NEW_IMAGES)
    cli.call("predict", [f"--model={home / 'run'}", "--input=new.npy"])
    wanted = [";".join(NAMES[marks]) for marks in model.predict(NEW_IMAGES)]
    assert [row["prediction"] for row in table()] == wanted


def test_the_exported_file_marks_the_same(model):
    model.export_onnx("model.onnx")
    images = {"images": NEW_IMAGES[..., None] / np.float32(255)}
    session = onnxruntime.InferenceSession("model.onnx")
    presences, marks = session.run(["presences", "predictions"], images)
    assert_close(presences, model.transform(NEW_IMAGES))
    np.testing.assert_array_equal(marks, model.predict(NEW_IMAGES))


def test_the_decoder_draws_the_class_that_is_asked_for(model):
    everything = np.repeat(IMAGES[MARKS.all(axis=1)][:1], 3, axis=0)
    pictures = model.decode(model.poses(everything), [0, 1, 2])
    assert pictures.shape == (3, 16, 16, 1)
    on_each_shape = pictures[:, [3, 10, 10], [8, 10, 4], 0]
    assert on_each_shape.argmax(axis=0).tolist() == [0, 1, 2]


def test_mistakes_are_explained(home, model):
    poses = model.poses(NEW_IMAGES[:2])
    with pytest.raises(InputError, match=r"among \[0, 1, 2\]"):
        model.decode(poses, [0, 3])
    with pytest.raises(InputError, match=r"shape \[N, 3, 4, 4\]"):
        model.decode(poses[0], [0])
    with pytest.raises(InputError, match="no decoder"):
        scae_jax.load("smallnorb").decode(poses, [0, 1])
    with pytest.raises(InputError, match="is multi-label"):
        robustness.main([f"--workdir={home / 'run'}"])


@pytest.mark.parametrize("task", ["cnn", "em_authors"])
def test_the_other_classifiers_take_several_labels(home, task):
    settings = f"data.name=custom data.path={home / 'set.npz'}"
    assert train.main(tiny_arguments(task, "run", settings)) == 0
    assert scae_jax.load("run").predict(NEW_IMAGES).shape == NEW_MARKS.shape
    assert "precision_and_recall" in runs.figures(Path("run"))
