import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

from scae_jax.geometry import _entries as entries
from scae_jax.kernels.cpu import objects as cpu
from scae_jax.kernels.numerics import safe_log
from tests.helpers import assert_close


def plain_scores(learned, fixed, *, similarity, deformations):
    outputs, offsets = learned["outputs"], learned["offsets"]
    noise, pose = fixed["noise"], fixed["pose"]
    votes = pose.shape[1]
    is_deformation = np.arange(outputs.shape[-1])[None, None] < 6 * votes
    outputs = outputs.swapaxes(0, 1) * (deformations | ~is_deformation)
    ends = np.cumsum([votes] * 6 + [1] * 6 + [1 + votes])
    *params, logits, scale = jnp.split(outputs + offsets[None], ends, axis=-1)
    inner, outer = (entries.from_params(x, similarity) for x in (params[:6], params[6:]))
    vote, scale = jnp.stack(entries.compose(outer, inner), -1), jax.nn.softplus(scale + 0.5) + 0.01
    presence = jax.nn.sigmoid(logits + noise)
    presence = presence[..., :1] * presence[..., 1:]
    return {
        "joint": safe_log(presence) + norm.logpdf(pose[:, None], vote, scale[..., None]).sum(-1),
        "vote_presence": presence,
        "deformation": (outputs**2 * is_deformation).sum(-1) / 2,
    }


@pytest.mark.parametrize(
    ("votes", "similarity", "deformations", "absent"),
    [(16, False, True, False), pytest.param(11, True, False, True, marks=pytest.mark.slow)],
)
def test_scores_and_their_gradients(votes, similarity, deformations, absent):
    generator = np.random.default_rng(0)
    shapes = (3, 5, 8 * votes + 7), (3, 8 * votes + 7), (5, 3, votes + 1), (5, votes, 6)
    outputs, offsets, noise, pose = (generator.standard_normal(x, np.float32) / 2 for x in shapes)
    noise[0, 0, 0] -= 200 * absent

    def run(op):
        op = functools.partial(op, similarity=similarity, deformations=deformations)
        learned, fixed = {"outputs": outputs, "offsets": offsets}, {"noise": noise, "pose": pose}
        scores, pull_back = jax.vjp(lambda x: op(x, fixed), learned)
        weights = jax.tree.map(
            lambda x: np.cos(np.arange(x.size, dtype="f")).reshape(x.shape), scores
        )
        return scores | {"joint": jnp.maximum(scores["joint"], -1e3)}, pull_back(weights)

    assert_close(*(jax.jit(functools.partial(run, op))() for op in (cpu.score_votes, plain_scores)))
