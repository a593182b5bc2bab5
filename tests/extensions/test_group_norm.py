import jax
import numpy as np
import pytest

from scae_jax import extensions
from scae_jax.extensions import ExtendedEmConfig
from scae_jax.extensions._pooled import Pooled
from scae_jax.extensions._residual import GroupNorm
from tests.helpers import assert_close, random_variables


@pytest.mark.parametrize(("groups", "made"), [(2, 2), (4, 2), (6, 6), (64, 2)])
def test_group_norm_standardises_each_image_in_groups_that_divide_its_width(groups, made):
    x = np.random.default_rng(0).normal(3, np.arange(1, 7), (2, 4, 5, 6)).astype(np.float32)
    grouped, axes = x.reshape(2, 20, made, -1), (1, 3)
    expected = (grouped - grouped.mean(axes, keepdims=True)) / grouped.std(axes, keepdims=True)
    found, _ = GroupNorm(groups).init_with_output(jax.random.key(0), x)
    assert_close(found, expected.reshape(x.shape), 1e-4)


@pytest.mark.parametrize("groups", [0, 2])
def test_only_with_norm_groups_is_the_scale_of_every_convolution_of_no_account(groups):
    sizes = {"channels": 4, "primary_types": 2, "conv_types": (2,), "extra_convolutions": 1}
    module = extensions.ExtendedEmCapsules(
        3, extensions.ExtendedEmConfig(**sizes, norm_groups=groups), "xla"
    )
    images = np.random.default_rng(0).standard_normal((2, 12, 12, 1), np.float32)
    params = jax.jit(module.init)(jax.random.key(0), images)["params"]
    pose = jax.jit(lambda params: module.apply({"params": params}, images).pose)
    for layer in "conv", "extra_0":
        scaled = params | {layer: jax.tree.map(lambda x: 4 * x, params[layer])}
        assert (np.abs(pose(scaled) - pose(params)).max() < 1e-3) == bool(groups)


def test_the_pooled_control_tells_images_apart_under_any_norm():
    module = Pooled(3, ExtendedEmConfig(channels=16, norm_groups=16), "xla")
    images = np.random.default_rng(0).normal(size=(2, 32, 32, 1)).astype(np.float32)
    first, second = jax.jit(module.apply)(random_variables(module, images), images)
    assert np.abs(first - second).max() > 1e-3
