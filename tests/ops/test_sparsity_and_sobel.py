import jax
import numpy as np
import pytest
from scipy import ndimage, stats

from scae_jax import ops
from scae_jax.ops import _sobel
from tests.helpers import assert_close


def test_sparsity_matches_the_published_code(recorded):
    arrays, settings, everything = recorded("sparsity")
    prior, posterior = ops.prior_sparsity(**arrays, **settings), ops.posterior_sparsity(**arrays)
    for kind, result in (("l2", prior), ("entropy", posterior)):
        assert_close(result.within, everything[f"out.{kind}_within"])
        assert_close(result.between, everything[f"out.{kind}_between"])


def test_sparsity_sees_the_whole_batch_across_devices():
    p = np.random.default_rng(0).random((8, 6), np.float32)

    def both(x):
        return ops.prior_sparsity(x, 3, axis_name="d"), ops.posterior_sparsity(x, axis_name="d")

    prior, posterior = jax.device_get(jax.pmap(both, "d")(p.reshape(2, 4, 6)))
    assert_close(prior.within.mean(), np.square(p.sum(axis=1) - 2).mean())
    assert_close(prior.between[1], np.square(p.sum(axis=0) - 8 / 3).mean())
    assert_close(posterior.within.mean(), stats.entropy(p, axis=1).mean())
    assert_close(posterior.between[1], stats.entropy(p.sum(axis=0)))


@pytest.mark.parametrize("term", ["within", "between"])
def test_entropy_of_absent_objects_has_a_small_gradient(term):
    gradient = jax.grad(lambda p: getattr(ops.posterior_sparsity(p), term))
    assert not gradient(np.zeros((3, 4), np.float32)).any()
    assert 0 < np.abs(gradient(np.float32([[0.2, 0.7, 0], [0, 0, 0]]))).max() < 2


def test_sobel_matches_the_published_code(recorded):
    arrays, _, everything = recorded("sobel_target")
    assert_close(ops.sobel_target(**arrays), everything["out.target"])


@pytest.mark.parametrize(("shape", "rank"), [((7, 9), 31), ((6, 8), 23)])
def test_sobel_against_scipy(shape, rank):
    plane = np.random.default_rng(0).random(shape, np.float32)
    edges = sum(ndimage.sobel(plane, axis, mode="mirror") for axis in (0, 1))
    magnitude = np.abs(edges - np.sort(edges, axis=None)[rank])
    found = jax.jit(ops.sobel_target)(plane[None, ..., None])[0, ..., 0]
    assert_close(found, magnitude / magnitude.max())


def test_a_flat_image_has_no_edges():
    assert not jax.jit(ops.sobel_target)(np.full((1, 5, 5, 3), 0.3, np.float32)).any()


@pytest.mark.parametrize("find", [_sobel._by_sorting, _sobel._by_counting])
def test_gpus_and_other_devices_find_the_same_median(find):
    values = np.random.default_rng(0).integers(0, 2**32, (2, 3, 20), np.uint32)
    values[0, 0, :15] = 7
    np.testing.assert_array_equal(find(values, rank=9), np.sort(values)[..., 9:10])
