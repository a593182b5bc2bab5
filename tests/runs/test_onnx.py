import dataclasses
import json
import sys
import typing
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

import scae_jax
from experiments import export
from scae_jax import InputError
from scae_jax.runs._load import make_model
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._onnx import primitives, to_onnx
from scae_jax.runs._tasks import task_class
from tests.helpers import ROOT, assert_close, random_variables, tiny_config
from tests.tasks import own

STORED = ROOT / "tests/stored/version_1"
DIGITS = scae_jax.data.load("digits").test.images[::100]
ROUTINGS = typing.get_args(typing.get_type_hints(scae_jax.models.RoutingConfig)["kind"])
NOISE = np.random.default_rng(0).random((3, 6, 7, 2), np.float32)


def run(model, images):
    session = onnxruntime.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {"images": images}), strict=True))


def assert_file_answers_as(model, images, tolerance=1e-4):
    onnx.checker.check_model("model.onnx", full_check=True)
    found = run("model.onnx", images / np.float32(255))
    assert_close(found["presences"], model.transform(images), tolerance)
    if isinstance(model, scae_jax.ScaeModel):
        np.testing.assert_array_equal(found["predictions"], model.predict(images))
        assert_close(found["part_poses"], model.parts(images).pose)
        return
    metadata = {x.key: json.loads(x.value) for x in onnx.load("model.onnx").metadata_props}
    names = np.array(metadata["class_names"])
    np.testing.assert_array_equal(names[found["predictions"]], model.predict(images))
    if model.config.task != "cnn":
        assert_close(found["poses"], model.poses(images))


@pytest.mark.parametrize(
    "source",
    [
        STORED / "cnn",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("mnist", "smallnorb")),
        *(pytest.param(STORED / x, marks=pytest.mark.slow) for x in ("scae", "em_capsules")),
    ],
    ids=lambda source: Path(source).name,
)
def test_the_exported_file_answers_as_the_model(source):
    export.main([f"--model={source}", "--output=model.onnx"])
    pairs = np.pad(DIGITS, ((0, 0), (10, 10), (10, 10), (0, 1)), mode="edge")
    assert_file_answers_as(scae_jax.load(source), pairs if source == "smallnorb" else DIGITS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "fields"),
    [
        ("scae", {"model.parts.target": "sobel"}),
        ("scae", {"model.parts.pooling": "released", "model.encoder.presence": "released"}),
        ("em_capsules", {"model.routing.function": own.dynamic_routing}),
        ("extended_scae", {"model.parts.background": "smooth", "model.parts.anchored": True}),
        ("em_authors", {}),
        *(("em_capsules", {"model.routing.kind": kind}) for kind in ROUTINGS),
    ],
)
def test_other_kinds_of_model(task, fields):
    usual = dataclasses.asdict(tiny_config(task.removeprefix("extended_"))) | {"task": task}
    config = task_class(task).config_class.from_dict(usual).with_fields(fields)
    facts = scae_jax.load(STORED / "cnn")._stored.facts
    module = task_class(config.task).make_module(config, facts)
    params = random_variables(module, config.data.prepare(DIGITS[0], None)[None])["params"]
    centres = np.eye(config.model.objects.count, dtype=np.float32) if "scae" in task else None
    model = make_model(StoredModel(config, 0, jax.device_get(params), centres, facts))
    model._with(config=dataclasses.replace(config, precision="bfloat16")).export_onnx("model.onnx")
    # Variational routing standardises logits that are nearly equal here, which magnifies rounding.
    assert_file_answers_as(model, DIGITS, 1e-3 if "variational" in fields.values() else 1e-4)


def test_layers_that_a_stage_of_ones_own_may_use():
    def function(x):
        padded = jax.lax.pad(x, x.max(), ((1, -1, 1), (0, 2, 0), (0, 0, 0)))
        return {
            "moved": jnp.tile(padded[::-1, ::2].at[1].set(x[0, 0, 0]), (2, 1, 1)),
            "activations": jnp.stack([nn.elu(x - 0.5), nn.gelu(x, False), nn.softplus(x) ** 3]),
            "pooled": nn.avg_pool(x, (3, 2), (2, 1), "SAME")
            + nn.max_pool(x, (2, 3), (2, 1), "SAME"),
            "product": jnp.einsum("abc,dbc->cda", x, x[:2]),
            "found": jnp.take_along_axis(x, x.argmax(axis=1)[:, None], axis=1),
            "summed": x.at[np.array([1, 9, 1])].add(x[:3]),
            "chosen": jax.lax.cond(x[0, 0, 0] > NOISE[:, 0, 0, 0].mean(), jnp.sin, jnp.cos, x),
            "digamma": jnp.tanh(jax.scipy.special.digamma(jnp.exp(6 * x - 1)) / 3),
            "largest": jax.lax.top_k(x.ravel(), 3)[0],
        }

    assert_close(run(to_onnx(function, NOISE[:1], {}), NOISE), jax.jit(jax.vmap(function))(NOISE))


@pytest.mark.parametrize(
    ("function", "message"),
    [(jnp.argsort, "JAX's argsort"), (lambda x: x[x[:, 0, 0].argmax()], "depend on the image")],
)
def test_what_cannot_be_written_is_named(function, message):
    with pytest.raises(InputError, match=message):
        to_onnx(lambda x: {"y": function(x)}, NOISE, {})


def test_a_wrong_translation_is_caught(monkeypatch):
    monkeypatch.setitem(primitives._SAME, "sin", "Tanh")
    with pytest.raises(InputError, match="differ from ours"):
        to_onnx(lambda x: {"y": jnp.sin(x)}, NOISE, {})


def test_a_missing_extra_and_a_model_of_points_are_explained(monkeypatch):
    with pytest.raises(InputError, match="Only models of images"):
        export.main([f"--model={STORED / 'constellation'}", "--output=model.onnx"])
    monkeypatch.delitem(sys.modules, "scae_jax.runs._onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"needs onnxruntime\. Install the onnx extra"):
        scae_jax.load(STORED / "cnn").export_onnx("model.onnx")
    assert not Path("model.onnx").exists()
