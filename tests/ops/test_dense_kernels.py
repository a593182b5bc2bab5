import functools

import jax
import numpy as np
import pytest

from scae_jax.ops._convolution import conv_relu
from scae_jax.ops._grouped_matmul import grouped_matmul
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


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(12, 32, 16), (7, 33, 45), (1, 1, 1), (20, 3, 5)]
)
def test_grouped_matmul(rows, depth, columns):
    assert_kernel_matches_xla(grouped_matmul, (3, rows, depth), (3, depth, columns))
