"""`predict` gives a digit the cluster of its clean form, whatever its ink and its paper."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import scae_jax
from scae_jax import cli
from scae_jax.data._ink import white_on_black
from tests.data.own.samples import save
from tests.helpers import assert_close
from tests.runs.test_models import table

CLEAN = scae_jax.data.load("digits").test.images[::10]
SHADE = np.linspace(1, 0.7, 28)[:, None, None] * np.linspace(0.85, 1, 28)[None, :, None]


def drawn(digit, ink, paper, light=1.0, grain=0.0):
    ink, paper = (np.broadcast_to(x, (28, 28, np.size(x))) for x in (ink, paper))
    picture = light * (paper + (ink - paper) * (digit / 255))
    noise = np.random.default_rng(int(digit.sum())).normal(0, grain, picture.shape)
    return np.uint8(np.rint(picture + noise).clip(0, 255))


def transparent(digit, ink):
    return np.dstack([np.full((28, 28, 3), ink, np.uint8), digit])


def enlarged(picture):
    return np.asarray(Image.fromarray(picture).resize((150, 150), Image.Resampling.BICUBIC))


FORMS = {
    "clean": lambda x: x,
    "white paper": np.invert,
    "level 250": lambda x: drawn(x, 0, 250),
    "level 200": lambda x: drawn(x, 0, 200),
    "pencil": lambda x: drawn(x, 170, 230, grain=2),
    "chalk": lambda x: drawn(x, (220, 220, 200), (30, 90, 50), grain=4),
    "red on a green as light": lambda x: drawn(x, (255, 0, 0), (0, 130, 0)),
    "shaded": lambda x: drawn(x, (20, 30, 120), (240, 225, 190), SHADE, grain=3),
    "photographed": lambda x: enlarged(drawn(x, (40, 40, 60), (210, 200, 190), SHADE)),
    "blue on nothing": lambda x: transparent(x, (0, 0, 255)),
    "black on nothing": lambda x: transparent(x, 0),
    "white on nothing": lambda x: transparent(x, 255),
}


@pytest.mark.slow
def test_every_form_in_one_folder_gets_the_clusters_of_the_clean_one():
    for name, form in FORMS.items():
        for number, digit in enumerate(CLEAN):
            suffix = "jpg" if name == "photographed" else "png"
            save(f"digits/{name}-{number:03}.{suffix}", form(digit).squeeze())
    cli.call("predict", ["--model=mnist", "--input=digits"])
    rows, wanted = table(), scae_jax.load("mnist").predict(CLEAN)
    agreement = {
        name: np.mean([int(x["prediction"]) for x in rows if x["file"].startswith(name)] == wanted)
        for name in FORMS
    }
    assert agreement["clean"] == agreement["white paper"] == 1
    assert min(agreement.values()) >= 0.95


@pytest.mark.parametrize("name", ["level 200", "chalk", "shaded"])
def test_redrawing_gives_back_the_strokes(name):
    images = white_on_black(np.stack([FORMS[name](x) for x in CLEAN[:20]]))
    assert np.abs(images / 255 - CLEAN[:20] / 255).mean() < 0.2 * CLEAN.mean() / 255


def test_clean_images_and_empty_paper_stay_as_they_are():
    for images in (CLEAN, ~CLEAN):
        np.testing.assert_array_equal(white_on_black(images), CLEAN)
    assert not white_on_black(drawn(0 * CLEAN[0], 0, 200, SHADE, grain=1)[None]).any()


def test_python_and_the_exports_read_ink_as_the_command_does():
    model, pencil = scae_jax.load("mnist"), np.stack([FORMS["pencil"](x) for x in CLEAN[:32]])
    wanted, floats = model.predict(CLEAN[:32]), pencil / np.float32(255)
    for images in (
        pencil,
        floats,
        2 * floats - 1,
        np.stack([FORMS["chalk"](x) for x in CLEAN[:32]]),
    ):
        assert np.mean(model.predict(images) == wanted) > 0.9
    assert np.mean(model.without_redrawing().predict(pencil) == wanted) < 0.5
    model.export_onnx("model.onnx")
    (found,) = onnxruntime.InferenceSession("model.onnx").run(["presences"], {"images": floats})
    assert_close(found, model.transform(pencil), 2e-3)
