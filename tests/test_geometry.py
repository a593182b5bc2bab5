import jax
import numpy as np
import pytest

from scae_jax import geometry
from tests.helpers import assert_close, assert_maps_agree


def _matrices(pose):
    return np.concatenate([pose, np.broadcast_to([0, 0, 1], (*pose.shape[:-2], 1, 3))], axis=-2)


def _random_poses(seed, similarity=False):
    params = np.random.default_rng(seed).normal(size=(7, 6)).astype(np.float32)
    return np.asarray(geometry.pose_from_params(params, similarity))


@pytest.mark.parametrize("kind", ["affine", "similarity"])
def test_matches_the_published_code(recorded, kind):
    arrays, settings, everything = recorded(f"pose_from_params_{kind}")
    assert_close(geometry.pose_from_params(**arrays, **settings), everything["out.pose"])


def test_a_quarter_turn_with_a_shift():
    params = np.array([0, 0, 0.25, 0, 0.1, -0.2], np.float32)
    wanted = [[0, -0.51, np.tanh(0.5)], [0.51, 0, np.tanh(-1)]]
    assert_close(geometry.pose_from_params(params), np.array(wanted))


def test_a_similarity_keeps_angles():
    linear = _random_poses(0, similarity=True)[..., :2]
    gram = linear @ linear.swapaxes(1, 2)
    assert_close(gram / gram[:, :1, :1], np.broadcast_to(np.eye(2), gram.shape))


def test_compose_and_invert_are_those_of_matrices():
    a, b = _random_poses(1), _random_poses(2)
    assert_close(geometry.compose(a, b), (_matrices(a) @ _matrices(b))[:, :2])
    assert_close(geometry.invert(a), np.linalg.inv(_matrices(a))[:, :2])


def test_gradients_under_vmap_and_pmap():
    params = np.random.default_rng(0).normal(size=(2, 3, 6)).astype(np.float32)
    assert_maps_agree(jax.grad(lambda p: geometry.pose_from_params(p).sum()), list(params))


def test_a_zero_pose_has_a_finite_inverse_and_no_gradient():
    total, gradient = jax.value_and_grad(lambda x: geometry.invert(x).sum())(np.zeros((2, 3), "f"))
    assert total == 2 - 2e6
    assert not gradient.any()


def test_names_a_wrong_shape():
    with pytest.raises(ValueError, match="6 numbers"):
        geometry.pose_from_params(np.zeros((3, 5)))
