import dataclasses

import jax
import numpy as np
import pytest
from scipy import special

from scae_jax import models
from scae_jax.models import ObjectEncoder, PartEncoder
from scae_jax.models._object_encoder import AttentionPooling
from scae_jax.models.layers import CapsuleMlp
from tests.helpers import (
    assert_close,
    assert_finite,
    random_variables,
    read_config,
    tiny_config,
)

KEYS = jax.random.split(jax.random.key(0), 3)


def pictures(height=20, width=20, channels=1):
    return np.random.default_rng(0).random((3, height, width, channels), np.float32)


def loss_and_gradients(model, config):
    def loss(variables, images):
        return models.scae_loss(model.apply(variables, images, KEYS), config.loss)[0]

    return jax.value_and_grad(loss)


def program(settings):
    config = tiny_config("scae", f"model.encoder.blocks=1 {settings}")
    model = models.Scae(config.model, "reference")
    variables = random_variables(model, pictures())
    return (
        jax.jit(lambda v, x: models.scae_loss(model.apply(v, x, KEYS), config.loss)[0])
        .lower(variables, pictures())
        .as_text()
    )


@pytest.mark.slow
def test_every_ablation_changes_the_loss_that_is_computed():
    ablations = [
        "",
        "loss.posterior_within=0 loss.posterior_between=0",
        "loss.prior_within=0 loss.prior_between=0",
        "loss.image_likelihood=0",
        "loss.prior_within_target=4.3",
        "model.objects.noise=0",
        "model.parts.noise=0",
        "model.parts.similarity=true",
        "model.objects.similarity=true",
        "model.objects.deformations=false",
        "model.parts.pooling=linear",
        "model.parts.pooling=mean",
        "model.parts.pooling=released",
        "model.encoder.kind=mlp",
        "model.encoder.inducing_points=2",
        "model.encoder.presence=released",
        "model.parts.special_features=0",
        "model.normalize_mixture=false",
    ]
    assert len({program(settings) for settings in ablations}) == len(ablations)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((20, 20, 1), "model.encoder.blocks=1 model.encoder.inducing_points=2"),
        ((7, 30, 3), "model.parts.alpha=tied model.parts.target=sobel model.encoder.kind=mlp"),
    ],
)
def test_gradients_reach_every_layer_and_survive_extremes(shape, settings):
    config = tiny_config("scae", settings)
    model, images = models.Scae(config.model), pictures(*shape)
    variables, function = (
        random_variables(model, images),
        jax.jit(loss_and_gradients(model, config)),
    )
    for path, gradient in jax.tree.leaves_with_path(function(variables, images)[1]):
        assert path[-1].key in ("bias", "key_bias") or np.any(gradient), path

    assert_finite(function(variables, 0 * images))
    for logit in (-200, 200):  # Presences of exactly 0 or 1, and the extreme scales.
        variables["params"]["part_encoder"]["bias"][:] = logit
        variables["params"]["object_decoder"]["bias"][:] = logit
        assert_finite(function(variables, images))


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3), (48, 48, 2), (64, 64, 3), (5, 41, 1)])
def test_any_image_size(shape):
    def reconstruct(images):
        output, _ = models.Scae().init_with_output(KEYS[0], images)
        return output.render_parts().mean, output.render_objects().mode

    assert [x.shape for x in jax.eval_shape(reconstruct, pictures(*shape))] == [(3, *shape)] * 2


def test_objects_train_the_part_encoder_only_through_special_features():
    model = models.Scae(tiny_config("scae").model, "xla")
    variables = random_variables(model, pictures())
    gradient = jax.grad(lambda v: model.apply(v, pictures()).mixture.log_prob.sum())
    gradients = jax.device_get(jax.jit(gradient)(variables))["params"]
    moved = gradients["part_encoder"]["bias"].any(axis=(0, 1))
    assert moved.tolist() == [False] * 6 + [True, True, False]
    assert not any(map(np.any, jax.tree.leaves(gradients["part_decoder"])))


def test_bytes_are_refused():
    with pytest.raises(ValueError, match=r"floats in 0\.\.1"):
        models.Scae().init(KEYS[0], np.zeros((1, 28, 28, 1), np.uint8))


def test_capsule_mlps_end_without_a_relu():
    mlp, x = CapsuleMlp((8, 8)), pictures()[..., 0]
    outputs = jax.jit(mlp.apply)(random_variables(mlp, x), x)
    assert outputs.min() < 0 < outputs.max()


@pytest.mark.parametrize("pooling", ["attention", "released"])
def test_part_pooling_equals_projecting_every_position_first(pooling):
    config = models.PartConfig(
        count=4, channels=5, strides=(2,), special_features=2, pooling=pooling
    )
    encoder, images = PartEncoder(config), pictures(9, 7)
    variables = random_variables(encoder, images)
    variables["params"]["position_bias"][0, 5] *= 300  # A large logit, for some of the parts.
    parts, state = jax.jit(lambda v: encoder.apply(v, images, capture_intermediates=True))(
        variables
    )

    p = variables["params"]
    x = (
        np.reshape(jax.device_get(state)["intermediates"]["conv_0"]["__call__"][0], (3, 12, 5))
        + p["position_bias"]
    )
    attention = special.softmax(x @ p["attention"]["kernel"] + p["attention"]["bias"], axis=1)
    assert attention[:, 5].max() > 0.999
    projected = np.einsum("bpd,mdf->bpmf", x, p["kernel"]) + p["bias"][:, 0]
    pooled = np.einsum("bpm,bpmf->bmf", attention, projected)
    if pooling == "released":  # Output f of part m takes attention map (F m + f) mod M.
        output, attention_map = np.divmod(np.arange(4 * 9).reshape(4, 9), 4)
        pooled = pooled[:, attention_map, output]
    assert_close(parts.features, pooled[..., 6:8])
    assert_close(parts.presence, special.expit(pooled[..., 8]))


def test_folded_attention_pooling_equals_the_plain_form():
    pooling, x, bias = AttentionPooling(2, 8, 3), pictures(5, 4)[..., 0], pictures(5, 1)[..., 0, 0]
    variables = random_variables(pooling, x, bias)
    p = variables["params"]

    def layer(name, inputs):
        return inputs @ p[f"{name}_kernel"] + p[f"{name}_bias"]

    key, value = (layer(name, layer("widen", x)).reshape(3, 5, 2, 4) for name in ("key", "value"))
    query = (p["seeds"] @ p["query"]["kernel"] + p["query"]["bias"]).reshape(3, 2, 4)
    logits = np.einsum("khe,bmhe->kbhm", query, key) / 2 + bias[:, None]
    attended = np.einsum("kbhm,bmhe->kbhe", special.softmax(logits, axis=-1), value)
    assert_close(
        jax.jit(pooling.apply)(variables, x, bias), layer("output", attended.reshape(3, 3, 8))
    )


def test_the_set_transformer_ignores_order_and_absent_elements():
    encoder = ObjectEncoder(models.ObjectEncoderConfig(blocks=2, heads=2, hidden=6, out=4), 3)
    x, presence = pictures(5, 4)[..., 0], np.float32([[1, 0.4, 0, 0.7, 1]] * 3)
    variables, encode = random_variables(encoder, x, presence), jax.jit(encoder.apply)
    wanted = encode(variables, x, presence)
    x[:, 2] += 9
    assert_close(encode(variables, x[:, ::-1], presence[:, ::-1]), wanted)
    x[:, 1] += 9
    assert not np.allclose(encode(variables, x, presence), wanted, atol=1e-3)


@pytest.mark.parametrize("ablation", ["presence=bias", "kind=mlp"])
def test_ablations_of_the_released_encoder_see_every_part(ablation):
    config = read_config("mnist", [f"--config.model.encoder.{ablation}"]).model.encoder
    encoder = ObjectEncoder(dataclasses.replace(config, blocks=1, out=16), 3)
    x, presence = pictures(40, 4)[..., 0], 0.5 + pictures(40, 1)[..., 0, 0] / 2
    variables = random_variables(encoder, x, presence)
    slopes = jax.jit(jax.grad(lambda x: (encoder.apply(variables, x, presence) ** 2).sum()))(x)
    assert np.abs(slopes).max(axis=2).all()


def test_encoding_only_the_most_present_is_exact_under_the_released_mask():
    config = models.ObjectEncoderConfig(blocks=2, hidden=6, out=4, presence="released")
    whole, short = (ObjectEncoder(config, 3, implementation=name) for name in ("xla", "cpu"))
    x, presence = pictures(16, 4)[..., 0], pictures(16, 1)[..., 0, 0]
    variables = random_variables(whole, x, presence)
    assert "top_k" in str(jax.make_jaxpr(short.apply)(variables, x, presence))

    def with_gradients(encoder):
        def encode(variables, x, presence):
            encoded = encoder.apply(variables, x, presence)
            return (encoded**2).sum(), encoded

        return jax.jit(jax.grad(encode, argnums=1, has_aux=True))

    found, wanted = with_gradients(short), with_gradients(whole)
    for tied in (0, 4, 5, 8):
        presence[1, :tied] = 1
        assert_close(found(variables, x, presence), wanted(variables, x, presence))
