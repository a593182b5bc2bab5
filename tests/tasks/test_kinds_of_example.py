"""The recipes for signals, bands, features and large images, from files to predictions."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import scae_jax
from scae_jax import InputError, cli, configs
from scae_jax.data import _storage
from scae_jax.runs._tasks import parse_config
from tests.data.own.test_scenes import scene
from tests.helpers import assert_close, flags, read_config, task_of

QUICK = "optimizer.name=adam optimizer.warmup_steps=0 batch_size=16 eval_every=0"
NARROW = f"{QUICK} model.channels=16 model.primary_types=2 model.residual.blocks=0"


def config_of(name, settings):
    return read_config(f"configs/{name}", flags(settings))


def waves(count):
    generator, labels = np.random.default_rng(count), np.arange(count) % 2
    phases = np.arange(100) * (0.3 + 0.6 * labels[:, None]) + generator.uniform(0, 7, (count, 1))
    return 1e-3 * np.sin(phases), labels


def test_signals_are_learned_as_rows(capsys):
    config = config_of("em_signals.py", f"{NARROW} steps=60 model.conv_types=4")
    model = scae_jax.train(config, "run", data=waves(100))
    said, results = capsys.readouterr().out, scae_jax.runs.summarize("run").results
    assert "1x6x4 capsules" in said
    assert "PADDED" not in said
    assert "SVM on the spectrum" in said
    assert results["kappa"] == results["classes"][1]["recall"] == 1
    signals, labels = waves(30)
    assert (model.predict(signals) == labels).all()
    with pytest.raises(InputError, match=r"\[N, 1, 100, 1\]"):
        model.predict(signals[:, 1:])
    with pytest.raises(InputError, match="Scale them"):
        model.predict(signals * 1000)


def test_padding_is_shown_before_training():
    config = config_of("em_mnist_fast.py", "")
    images = np.zeros((4, 9, 9, 2), np.uint8)
    split = scae_jax.data.Split(images, np.arange(4) % 2)
    assert (
        "9x9x2 is PADDED to 13x13x2"
        in task_of(config, scae_jax.data.Dataset(split, split, 2, ())).outline()
    )


def test_predict_writes_the_map_of_a_scene():
    cube, labels = scene()
    np.savez("scene.npz", cube=cube, labels=labels)
    settings = "steps=100 model.conv_types=() data.patch=1 data.path=scene.npz"
    model = scae_jax.train(config_of("em_bands.py", f"{NARROW} {settings}"), "run")
    for _ in range(2):
        cli.call("predict", ["--model=run", "--input=scene.npz", "--output=map.png"])
    found = np.asarray(Image.open("map.png"))
    assert (found == model.predict_scene(cube.transpose(2, 0, 1))).all()
    assert (found == labels)[labels > 0].all()

    Image.fromarray(labels).save("predictions.png")
    with pytest.raises(InputError, match="is there already"):
        cli.call("predict", ["--model=run", "--input=scene.npz"])
    assert (np.asarray(Image.open("predictions.png")) == labels).all()


def test_a_rare_class_is_learned_by_default():
    def examples(count, share):
        labels = (np.arange(count) < share * count).astype(int)
        return np.random.default_rng(count).normal(size=(count, 2)) + labels[:, None], labels

    def recall(**settings):
        settings |= {"optimizer.name": "adam", "model.dropout": 0.0}
        estimator = scae_jax.EmFeatureClassifier(steps=300, settings=settings)
        return estimator.fit(*examples(1000, 0.05)).predict(examples(200, 1)[0]).mean()

    assert recall() > 0.4 > 0.25 > recall(**{"data.balance": 0.0})


def write_photographs():
    generator = np.random.default_rng(0)
    for n in range(24):
        Path(folder := f"set/{'ab'[n % 2]}").mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(0, 256, (30 + n, 40, 3), np.uint8)
        Image.fromarray(pixels).save(f"{folder}/{n}.jpg")


STREAMED = (
    f"{NARROW} data.path=set data.image_size=20 data.canvas=16 data.max_shift=2 "
    "model.conv_types=() optimizer.schedule=constant"
)


def test_streamed_images_are_never_all_held(monkeypatch):
    write_photographs()
    monkeypatch.setattr(_storage, "LARGEST_ARRAY_BYTES", 10**7)
    images = scae_jax.data.load("./set", stream=True, image_size=1000).train.images
    assert images.nbytes > 6 * 10**7
    assert images[[3, 5]].shape == (2, 1000, 1000, 3)
    Path("set/a/0.jpg").write_bytes(Path("set/a/0.jpg").read_bytes()[:-200])
    with pytest.raises(InputError, match=r"0\.jpg"):
        scae_jax.data.load("./set", stream=True, image_size=1000)


@pytest.mark.slow
def test_a_streamed_run_resumes_exactly():
    write_photographs()
    whole = scae_jax.train(config_of("em_imagenet.py:small", f"{STREAMED} steps=5"), "whole")
    for steps in 2, 5:
        config = config_of("em_imagenet.py:small", f"{STREAMED} steps={steps} resident_megabytes=0")
        parted = scae_jax.train(config, "parted")
    assert_close(parted.params, whole.params, 1e-6)

    run = scae_jax.runs.open_run("parted")
    train = run.task.splits.train
    cli.call("predict", ["--model=parted", "--input=set", "--details=all.npz"])
    details = np.load("all.npz")
    rows = np.searchsorted(details["files"], train.attributes["file"])
    assert_close(details["presences"][rows], run.task._scores(run.params, train, [(0, 0)]))


@pytest.mark.slow
def test_em_custom_tells_a_dim_disc_from_a_bright_one():
    def discs(count):
        generator, labels = np.random.default_rng(count), np.arange(count) % 2
        y, x = np.indices((16, 16))[:, None] - generator.uniform(6, 10, (2, count, 1, 1))
        images = (np.hypot(y, x) < 5) * (100 + 100 * labels[:, None, None])
        return (images + generator.uniform(0, 30, images.shape)).astype(np.uint8), labels

    settings = {"optimizer.name": "adam", "model.channels": 16, "model.conv_types": ()}
    estimator = scae_jax.EmCapsuleClassifier(steps=400, settings=settings).fit(*discs(200))
    assert estimator.score(*discs(100)) > 0.97


def test_clustering_takes_only_images():
    config = configs.get("custom")
    config.data.example = "signal"
    with pytest.raises(InputError, match="for classifiers"):
        task_of(parse_config(config))
