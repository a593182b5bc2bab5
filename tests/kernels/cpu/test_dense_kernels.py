import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from scae_jax.kernels.cpu.convolution import winograd as cpu_winograd
from scae_jax.kernels.cpu.convolution.winograd_scheme import Scheme
from scae_jax.ops._convolution import conv_relu
from scae_jax.ops._matmuls import grouped_matmul
from scae_jax.ops._pose_norm import normalize_poses
from tests.helpers import assert_close


def assert_kernel_matches_xla(op, *shapes):
    generator = np.random.default_rng(0)
    arrays = [generator.standard_normal(shape, np.float32) for shape in shapes]

    def run(implementation, arrays):
        result, pull_back = jax.vjp(functools.partial(op, implementation=implementation), *arrays)
        return result, pull_back(jax.numpy.cos(result))

    found, wanted = (jax.jit(functools.partial(run, name))(arrays) for name in ("cpu", "xla"))
    assert_close(found, wanted)


@pytest.mark.parametrize(
    ("image", "window", "features", "stride"),
    [
        ((5, 9, 12, 16), 3, 32, 1),
        ((3, 31, 36, 1), 3, 5, 2),
        ((1, 5, 6, 7), 5, 17, 3),
        ((9, 4, 4, 19), 1, 3, 1),
    ],
)
def test_convolution(image, window, features, stride):
    op = functools.partial(conv_relu, stride=stride)
    assert_kernel_matches_xla(op, image, (window, window, image[-1], features), (features,))


@pytest.mark.parametrize(("size", "stride"), [(2, 1), (3, 1), (3, 2), (5, 1), (5, 2), (4, 3)])
@pytest.mark.parametrize("outputs", [2, 3, 4, 5, 9])
def test_winograd_schemes_are_exact(outputs, size, stride):
    scheme, generator = Scheme.cheapest(outputs, size, stride), np.random.default_rng(0)
    inputs, taps = generator.standard_normal(scheme.span), generator.standard_normal(size)
    sums = np.bincount(scheme.sum_of, (scheme.from_inputs @ inputs) * (scheme.from_taps @ taps))
    assert_close(scheme.to_outputs @ sums, np.correlate(inputs, taps)[::stride], 1e-8)


@pytest.mark.parametrize(
    ("image", "window", "features", "stride"),
    [
        ((11, 9, 7, 32), 3, 21, 1),  # Tiles overlap, and tasks have unequal shares.
        ((2, 56, 60, 80), 3, 16, 2),  # An image fills several chunks, and has an unread edge.
        pytest.param((3, 12, 9, 16), 5, 144, 1, marks=pytest.mark.slow),
    ],
)
def test_convolution_in_winograds_form(image, window, features, stride):
    assert cpu_winograd.choose_schemes(image, window, stride)
    op = functools.partial(conv_relu, stride=stride)
    assert_kernel_matches_xla(op, image, (window, window, image[-1], features), (features,))


def test_blank_windows_give_exactly_the_bias():
    generator = np.random.default_rng(0)
    x = generator.random((11, 9, 7, 32), np.float32)
    x[:, 2:, 1:] = 0
    x[0, 8, 6, 31] = 1
    weights = generator.standard_normal((3, 3, 32, 21), np.float32)
    y = np.asarray(conv_relu(x, weights, np.zeros(21, np.float32), stride=1, implementation="cpu"))
    assert not y[1:, 2:, 1:].any()
    assert_close(y[0, -1, -1], np.maximum(weights[-1, -1, -1], 0))


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(12, 32, 16), (7, 33, 45), (1, 1, 1), (20, 3, 5), (9, 5, 11)]
)
def test_grouped_matmul(rows, depth, columns):
    assert_kernel_matches_xla(grouped_matmul, (3, rows, depth), (3, depth, columns))


@pytest.mark.usefixtures("either_width")
def test_many_columns_with_both_widths_of_vector():
    image = (3, 7, 7, 64)
    assert cpu_winograd.choose_schemes(image, 3, 1)
    assert_kernel_matches_xla(functools.partial(conv_relu, stride=1), image, (3, 3, 64, 96), (96,))
    assert_kernel_matches_xla(grouped_matmul, (2, 13, 67), (2, 67, 70))


def test_pose_norm():
    assert_kernel_matches_xla(normalize_poses, (3, 2, 5, 4, 4))


def test_naming_the_cpu_for_bfloat16_says_that_xla_runs():
    arrays = [jnp.ones(shape, jnp.bfloat16) for shape in ((1, 3, 3, 2), (3, 3, 2, 1), (1,))]
    with pytest.warns(RuntimeWarning, match="take float32, not bfloat16. Using xla"):
        assert conv_relu(*arrays, stride=1, implementation="cpu").item() == 19
