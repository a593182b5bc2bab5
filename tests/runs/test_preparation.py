"""An input's answer depends on that input and the model alone, by every route."""

import csv
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import scae_jax
from scae_jax import InputError, cli
from tests.data.own.samples import noise, save
from tests.helpers import assert_close, tiny_config

# Dark, then bright; and none is a drawing.
GREY = np.stack([noise(n, (12, 12)) // 4 + 190 * (n >= 8) for n in range(16)]).astype(np.uint8)
GREY[:, 0, 0] = [0] * 8 + [255] * 8
NAMES = ["night"] * 8 + ["day"] * 8
STORED = {  # The training array, its `data.shape`, and the axis that counts its images.
    "bytes": (GREY, "", 0),
    "signed": (GREY / 127.5 - 1, "", 0),
    "12 bits": (GREY * np.uint16(16), "", 0),
    "standardised, last": (np.dstack((GREY - 100.0) / 30), "HWN", 2),
    "planar rows": (np.stack([GREY, ~GREY, GREY // 2], 1).reshape(16, -1), "3x12x12", 0),
    "cubes": (np.stack([GREY * np.int32(k) - 900 for k in range(1, 13)], 1), "NCHW", 0),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    home, trained = tmp_path_factory.mktemp("home"), {}

    def model_of(name):
        if name not in trained:
            array, shape, _ = STORED[name]
            np.savez(home / f"{name}.npz", x=array, y=NAMES)
            config = tiny_config("cnn", "data.standardize=false data.test_share=0 data.max_shift=0")
            config = config.with_fields({"data.path": f"{home / name}.npz", "data.shape": shape})
            trained[name] = scae_jax.train(config, home / name), home / name
        return trained[name]

    return model_of


def by_command(run, source, *flags):
    cli.call("predict", [f"--model={run}", f"--input={source}", "--details=details.npz", *flags])
    with np.load("details.npz") as found:
        return dict(zip(found["files"].tolist(), found["presences"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", STORED)
def test_every_route_prepares_inputs_as_training_did(models, name):
    (model, run), (array, shape, axis) = models(name), STORED[name]
    opened = scae_jax.runs.open_run(run)
    task, images = opened.task, opened.task.splits.train.images
    wanted = jax.nn.softmax(task.logits(opened.params, task.centred(images)))
    assert np.ptp(wanted, axis=0).max() > 1e-3

    read = scae_jax.data.load(Path(f"{run}.npz"), shape=shape).train
    assert_close(model.transform(read.images), wanted[read.attributes["file"].astype(int)])
    for rows in (np.arange(16), np.arange(8, 16), np.array([3])):
        some = np.take(array, rows, axis)
        np.save("some.npy", some)
        assert_close(model.transform(some), wanted[rows])
        assert_close(np.array(list(by_command(run, "some.npy").values())), wanted[rows])
    traced = jax.jit(lambda x: jax.nn.softmax(model.apply(model.params, x)))
    assert_close(traced(array), wanted)
    model.export_onnx("model.onnx")
    floats = model._preparation.layout.arrange(array).astype(np.float32)
    session = onnxruntime.InferenceSession("model.onnx")
    assert_close(session.run(["presences"], {"images": floats})[0], wanted)


def icon(shade):
    return np.dstack([np.full((12, 12), shade, np.uint8), GREY[9]])


HOT = GREY[2] * np.uint16(16)
HOT[5, 5] = 65535
FILES = {
    "night.png": GREY[1],
    "day.png": GREY[12],
    "ink.png": np.pad(GREY[1, 2:10, 2:10], 2, constant_values=255),
    "black icon.png": icon(0),
    "white icon.png": icon(255),
    "colour.jpg": noise(0, (40, 30, 3)),
    "dark.png": GREY[3] * np.uint16(2),
    "hot.png": HOT,
    "floats.tif": GREY[4] / np.float32(255),
}


@pytest.mark.parametrize("name", ["bytes", "12 bits"])
def test_no_file_changes_the_answer_for_another(models, name):
    run = models(name)[1]
    usable = [x for x in FILES if name != "bytes" or x != "hot.png"]
    alone = {x: by_command(run, save(f"alone/{x}", FILES[x]))[x] for x in usable}

    @settings(
        max_examples=8,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sets(st.sampled_from(usable), min_size=2))
    def check(chosen):
        found = by_command(run, "alone", f"--include={','.join(chosen)}")
        assert_close(found, {x: alone[x] for x in chosen}, 1e-6)

    check()


def test_other_kinds_of_value_are_brought_to_those_of_training(models):
    for name in ("bytes", "signed", "12 bits"):
        model = models(name)[0]
        wanted = model.transform(STORED[name][0])
        assert_close(model.transform(GREY), wanted, 2e-3)
    model = models("bytes")[0]
    for images in (GREY / 255, GREY * 1.0, GREY.tolist(), GREY[..., None].repeat(3, 3)):
        assert_close(model.transform(images), model.transform(GREY))


@pytest.mark.parametrize("images", [GREY * np.uint16(16), GREY / 127.5 - 1, GREY - 500.0])
def test_values_that_training_never_had_are_refused(models, images):
    with pytest.raises(InputError, match=r"learned from 0\.\.255"):
        models("bytes")[0].predict(images)


def test_files_and_arrays_of_another_size_agree(models):
    model, run = models("bytes")
    photo = noise(0, (50, 40, 3))
    assert_close(by_command(run, save("a.png", photo))["a.png"], model.transform(photo[None])[0])
    with Path("predictions.csv").open() as file:
        assert next(csv.DictReader(file))["prediction"] == model.predict(photo[None])[0]
