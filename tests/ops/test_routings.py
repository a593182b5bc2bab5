import functools

import jax
import numpy as np
import pytest

from scae_jax import ops
from tests.helpers import assert_close, assert_recorded_gradients

ROUTINGS = {
    "dynamic": ops.dynamic_routing,
    "self": ops.self_routing,
    "variational": functools.partial(ops.variational_routing, standardize=False),
    "inverted_attention": ops.inverted_attention_routing,
    "heinsen": ops.heinsen_routing,
}


@pytest.mark.parametrize("kind", ROUTINGS)
def test_values_and_gradients_are_those_of_the_authors_code(kind, recorded):
    arrays, settings, everything = recorded(f"{kind}_routing")
    has_activation = "out.activation" in everything

    def loss(arrays):
        own = dict(arrays)
        votes = ops.conv_votes(*map(own.pop, ("pose", "activation", "weights")), **settings)
        routed = ROUTINGS[kind](votes, **own)
        penalty = 100 * (routed.activation**2).sum() * has_activation
        return (routed.pose * everything["probe"]).sum() + penalty, routed

    gradients, routed = jax.jit(jax.grad(loss, has_aux=True))(arrays)
    assert_close(routed.pose, everything["out.pose"])
    if has_activation:
        assert_close(routed.activation, everything["out.activation"])
    assert_recorded_gradients(gradients, everything)


def test_votes_know_the_poses_that_cast_them():
    pose = np.random.default_rng(0).normal(size=(2, 4, 5, 3, 2, 2))
    identities = np.broadcast_to(np.eye(2), (3, 2, 3, 1, 2, 2))
    votes = ops.conv_votes(pose, np.ones(pose.shape[:4]), identities, stride=1)
    assert_close(votes.pose, votes.values[:, :, :, 0])
