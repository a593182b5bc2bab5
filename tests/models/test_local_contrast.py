import jax
import numpy as np
import pytest
from scipy import ndimage

from scae_jax import configs, extensions, models
from scae_jax.models import even_contrast
from tests.helpers import assert_close

NOISE = np.random.RandomState(0).normal(size=(2, 24, 32, 1)).astype(np.float32)


def test_it_agrees_with_scipys_filters():
    def blurred(x):
        def weighed(x):
            return ndimage.gaussian_filter(x, 2, mode="constant", truncate=8, axes=(1, 2))

        return weighed(x) / weighed(np.ones_like(x))

    detail = NOISE - blurred(NOISE)
    variance = blurred(detail**2)
    floor = 0.09 * variance.mean(axis=(1, 2), keepdims=True)
    assert_close(even_contrast(NOISE, 2.0), detail / np.sqrt(variance + floor))


def test_a_shadow_over_half_of_a_texture_nearly_vanishes():
    shaded = np.concatenate([NOISE[:, :, :16], NOISE[:, :, 16:] / 2 - 3], axis=2)
    shadow = np.s_[:, :, 26:]
    even, lit = (even_contrast(x, 2.0)[shadow] for x in (shaded, NOISE))
    assert np.abs(even - lit).mean() < 0.15 < 2 < np.abs(shaded - NOISE)[shadow].mean()


def test_flat_colours_stay_apart_and_a_blank_has_a_gradient():
    walls = np.broadcast_to(np.eye(3, dtype=np.float32)[:, None, None], (3, 8, 8, 3))
    np.testing.assert_allclose(even_contrast(walls, 3.0), walls - 1 / 3, atol=1e-3)
    assert np.isfinite(jax.grad(lambda x: even_contrast(x, 3.0).sum())(0 * NOISE)).all()


def test_a_signal_keeps_its_slow_waves():
    np.testing.assert_array_equal(even_contrast(NOISE[:, :1], 3.0), NOISE[:, :1])


@pytest.mark.parametrize("is_cnn", [False, True])
def test_both_classifiers_then_ignore_the_light(is_cnn):
    if is_cnn:
        module = models.Cnn(3, models.CnnConfig(channels=(4,), hidden=8, local_contrast=2.0))
    else:
        sizes = {"channels": 4, "primary_types": 2, "conv_types": (2,)}
        module = extensions.ExtendedEmCapsules(
            3, extensions.ExtendedEmConfig(**sizes, local_contrast=2.0), "xla"
        )
    images = np.concatenate([NOISE, 3 * NOISE[:1] + 2])
    outputs, _ = jax.jit(module.init_with_output)(jax.random.key(0), images)
    first, other, relit = jax.tree.leaves(outputs)[0]
    np.testing.assert_allclose(relit, first, atol=1e-4)
    assert np.abs(other - first).max() > 1e-2


def test_the_control_gets_the_same_help_as_the_capsules():
    long = "em_smallnorb_long"
    capsules, cnn = (configs.get(name).model for name in (long, f"{long}:cnn"))
    assert cnn.local_contrast == capsules.local_contrast > 0
