import numpy as np
import pytest

from scae_jax.evaluation import _routing as routing

ACTIVE = np.ones((4, 1, 3))
EVEN = np.full((4, 1, 3, 4), 0.25)
BY_IMAGE = np.broadcast_to(np.eye(4)[:, None, None], EVEN.shape)
FIXED = BY_IMAGE[[0] * 4]


@pytest.mark.parametrize(
    ("assignments", "winners", "scores", "words"),
    [
        (EVEN, [0, 1, 2, 3], (0, 0, 0.25), "DOES NOTHING"),
        (FIXED, [0, 1, 2, 3], (1, 0, 0.25), "IS FIXED"),
        (BY_IMAGE, [1, 2, 3, 0], (1, 1, 0), "RUNS BACKWARDS"),
        (BY_IMAGE, [0, 0, 0, 0], (1, 1, 0.25), "HARDLY PICKS"),
        (BY_IMAGE, [0, 1, 2, 3], (1, 1, 1), "works"),
    ],
)
def test_each_way_to_fail_has_its_scores_and_its_sentence(assignments, winners, scores, words):
    layer = routing.assignment_scores(assignments, ACTIVE)
    share = routing.winner_share(assignments, ACTIVE, np.eye(4)[winners][:, None])
    assert (layer["from_uniform"], layer["by_image"], share) == pytest.approx(scores)
    assert words in routing.routing_verdict({"output": layer}, share, 4)


def test_a_type_that_is_ever_active_is_alive():
    activation = np.zeros((5, 2, 4))
    activation[3, 1, 0] = 0.9
    assert routing.dead_share(activation) == 0.75


def test_only_poses_that_hold_the_move_follow_it():
    generator = np.random.default_rng(0)
    moves, noise = generator.normal(size=(200, 6)), generator.normal(size=(200, 30))
    assert routing.pose_following(moves @ noise[:6], moves) > 0.99
    assert routing.pose_following(noise, moves) < 0.05
