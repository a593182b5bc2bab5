"""What a researcher does with a loaded model: differentiates it, changes it and exports it."""

import functools

import jax
import numpy as np
import optax
import pytest

import scae_jax
from scae_jax import InputError
from tests.helpers import ROOT, assert_close

STORED = ROOT / "tests/stored/version_1"
KINDS = [*(pytest.param(x, marks=pytest.mark.slow) for x in ("scae", "em_capsules")), "cnn"]


@functools.cache
def loaded(kind):
    return scae_jax.load(STORED / kind / "model.npz")


def images_for(model, count=3, framed=True):
    levels = np.random.default_rng(0).integers(0, 256, (count, *model.image_shape))
    if framed:  # Or a model of ink would see only paper.
        levels[:, [0, -1]] = levels[:, :, [0, -1]] = 0
    return (levels / 255).astype(np.float32)


def presences(model, output):
    if isinstance(model, scae_jax.ScaeModel):
        return getattr(output, f"{model.config.evaluation.presence}_presence")
    return jax.nn.softmax(output) if model.config.task == "cnn" else output.activation


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_of_apply_takes_any_batch_and_answers_as_transform(kind):
    model = loaded(kind)
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("n"), *model.image_shape), "float32")
    saved = jax.export.export(jax.jit(model.apply))(model.params, batch).serialize()
    for images in (images_for(model, 1), images_for(model, 3)):
        output = jax.export.deserialize(saved).call(model.params, images)
        assert_close(presences(model, output), model.transform(images))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mnist", "smallnorb"])
def test_the_shipped_models_export(name):
    model = scae_jax.load(name)
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("n"), *model.image_shape), "float32")
    exported, images = (
        jax.export.export(jax.jit(model.apply))(model.params, batch),
        images_for(model),
    )
    assert_close(presences(model, exported.call(model.params, images)), model.transform(images))


@pytest.mark.slow
@pytest.mark.parametrize("implementation", ["xla", None])
def test_each_images_gradient_is_its_finite_difference(implementation):
    model = loaded("em_capsules").without_redrawing()
    images = images_for(model, 2, framed=False)

    def score(image):
        return model.apply(model.params, image[None], implementation=implementation).pose.sum()

    gradients = jax.jit(jax.vmap(jax.grad(score)))(images)
    lengths = np.linalg.norm(gradients.reshape(2, -1), axis=1)
    step, scores = 1e-3 * gradients / lengths[:, None, None, None], jax.jit(jax.vmap(score))
    assert lengths.min() > 1e-3
    slopes = (scores(images + step) - scores(images - step)) / 2e-3
    np.testing.assert_allclose(slopes, lengths, rtol=0.03)


def test_a_fine_tuned_model_is_saved_and_the_first_stays_as_it_was():
    model = loaded("cnn")
    images = images_for(model)
    before = model.transform(images)
    gradient = jax.jit(jax.grad(lambda p: jax.nn.log_softmax(model.apply(p, images))[:, 0].mean()))
    uphill = jax.tree.map(lambda x: 0.01 * x, gradient(model.params))
    model.replace(params=optax.apply_updates(model.params, uphill)).save("tuned.npz")
    assert scae_jax.load("tuned.npz").transform(images)[:, 0].mean() > before[:, 0].mean()
    model.params.clear()
    model.config.steps += 1
    assert model.config.steps == scae_jax.load("tuned.npz").config.steps
    np.testing.assert_array_equal(model.transform(images), before)


@pytest.mark.slow
def test_new_centres_give_new_clusters():
    model = loaded("scae")
    images = images_for(model)
    own = model.replace(params=model.params, centres=model.transform(images)[::-1])
    own.save("own.npz")
    assert scae_jax.load("own.npz").predict(images).tolist() == [2, 1, 0]
    np.testing.assert_array_equal(own.replace(params=model.params).centres, own.centres)


def test_other_parameters_never_predict_with_the_former_centres():
    model, images = loaded("scae"), scae_jax.data.load("digits").test.images[:40]
    model.replace(params=jax.tree.map(lambda x: 1.5 * x, model.params)).save("tuned.npz")
    tuned = scae_jax.load("tuned.npz")
    with pytest.raises(InputError, match=r"replace\(images="):
        tuned.predict(images)
    fitted, presences = tuned.replace(images=images), tuned.transform(images)
    members = fitted.predict(images) == 0
    assert_close(fitted.centres[0], presences[members].mean(axis=0), 1e-3)


@pytest.mark.slow
def test_class_poses_are_those_of_the_module():
    model = loaded("em_capsules")
    images = images_for(model)
    assert isinstance(model.module, scae_jax.models.EmCapsules)
    assert model.poses(images).shape == (3, len(model.classes), 4, 4)
    assert_close(model.poses(images), jax.jit(model.apply)(model.params, images).pose)


@pytest.mark.parametrize(
    ("kind", "mistake", "message"),
    [
        ("cnn", lambda m, x: m.apply(m.params, x[:, :3]), "must have the shape"),
        ("cnn", lambda m, x: jax.jit(m.apply)(m.params, x[:, 1:]), "Under a transformation"),
        ("cnn", lambda m, x: m.poses(x), "only capsules have poses"),
        ("cnn", lambda m, x: m.replace(params={"params": m.params}), r"\['conv_0'\].* is absent"),
        ("cnn", lambda m, x: m.replace(params=m.params | {"x": x[0, 0, 0, 0]}), r"\['x'\] is \[\]"),
        ("scae", lambda m, x: m.replace(centres=m.centres[:, 1:]), "centres must have the shape"),
    ],
)
def test_mistakes_are_explained(kind, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(loaded(kind), images_for(loaded(kind)))
