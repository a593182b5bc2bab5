import jax
import numpy as np
import pytest
from scipy import stats

from scae_jax import ops
from tests.helpers import (
    assert_close,
    assert_finite,
    assert_maps_agree,
    assert_recorded_gradients,
)

OPS = ["part_pose_mixture", "point_mixture"]


def inputs(name, seed=0):
    generator = np.random.default_rng(seed)
    size, voters = (6, (2, 3, 5)) if name == "part_pose_mixture" else (2, (2, 3))
    return {
        "pose" if size == 6 else "points": generator.random((2, 5, size), np.float32),
        "presence": generator.random((2, 5), np.float32),
        "votes": generator.random((*voters, size), np.float32),
        "scale": generator.random(voters, np.float32) + 0.2,
        "vote_presence": generator.random(voters, np.float32),
    }


def with_gradients(name):
    def total(arrays):
        result = getattr(ops, name)(**arrays)
        return result.log_prob.sum(), result

    return jax.grad(total, has_aux=True)


@pytest.mark.parametrize("name", OPS)
def test_matches_the_published_code(recorded, name):
    arrays, _, everything = recorded(name)
    gradients, result = jax.jit(with_gradients(name))(arrays)
    assert_close(result.log_prob, everything["out.log_prob"])
    assert_close(result.posterior, everything["out.posterior"])
    assert_recorded_gradients(gradients, everything)


@pytest.mark.parametrize("normalize", [False, True])
def test_part_poses_against_scipy(normalize):
    a = inputs("part_pose_mixture")
    density = stats.norm.pdf(a["pose"][:, None], a["votes"], a["scale"][..., None]).prod(axis=-1)
    joint = a["vote_presence"] * density
    likelihood = joint.sum(axis=1) + 1e-4
    weights = a["vote_presence"].sum(axis=(1, 2))[:, None] + 0.01 if normalize else 1
    result = ops.part_pose_mixture(**a, normalize=normalize)
    assert_close(result.log_prob, (a["presence"] * np.log(likelihood / weights)).sum(axis=1))
    assert_close(result.posterior, (joint / likelihood[:, None]).swapaxes(1, 2))
    np.testing.assert_array_equal(result.winner, joint.argmax(axis=1))


def test_points_against_scipy():
    a = inputs("point_mixture")
    scale = a["scale"][:, None, :, None]
    density = stats.norm.pdf(a["points"][:, :, None], a["votes"][:, None], scale).prod(axis=-1)
    likelihood = (a["vote_presence"][:, None] * density).sum(axis=-1) + 1e-4
    likelihood /= a["vote_presence"].sum(axis=1, keepdims=True) + 0.01
    assert_close(ops.point_mixture(**a).log_prob, (a["presence"] * np.log(likelihood)).sum(axis=1))


@pytest.mark.parametrize("name", OPS)
def test_extremes_stay_finite(name):
    function, a = jax.jit(with_gradients(name)), inputs(name)
    for presence in (0, 1):
        certain = {key: np.full_like(a[key], presence) for key in ("presence", "vote_presence")}
        assert_finite(function(a | certain | {"scale": np.full_like(a["scale"], 0.01)}))


@pytest.mark.parametrize("name", OPS)
def test_under_vmap_and_pmap(name):
    assert_maps_agree(with_gradients(name), [inputs(name, seed) for seed in range(2)])
