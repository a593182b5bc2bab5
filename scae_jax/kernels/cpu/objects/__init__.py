"""`score_votes` on CPUs: lays the arrays out for its kernels, and calls them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.kernels.cpu.native.call import floats, kernel_call
from scae_jax.kernels.cpu.native.language import LANES
from scae_jax.kernels.cpu.objects.kernels import scores_backward, scores_forward
from scae_jax.kernels.passes import Arrays, from_passes


def score_votes(
    outputs: Float[Array, "K B W"],
    offsets: Float[Array, "K W"],
    noise: Float[Array, "B K N+1"],
    pose: Float[Array, "B N 6"],
    *,
    similarity: bool,
    deformations: bool,
) -> Arrays:
    votes = pose.shape[1]
    ends = [*(votes * np.arange(1, 7)), 7 * votes + 7, 8 * votes + 7]

    def pad(array: Array, ends: list[int]) -> Array:
        """Makes whole vectors of the runs of votes that have these ends."""
        array = array.astype(jnp.float32)
        if votes % LANES == 0:
            return array
        widths = [(0, 0)] * (array.ndim - 1) + [(0, -votes % LANES)]
        return jnp.concatenate([jnp.pad(x, widths) for x in jnp.split(array, ends[:-1], -1)], -1)

    learned = {"outputs": pad(outputs, ends), "offsets": pad(offsets, ends)}
    fixed = {"noise": pad(noise, [votes + 1]), "pose": pad(pose.swapaxes(1, 2), [votes])}
    scores = _scores(similarity, deformations, learned, jax.lax.stop_gradient(fixed))
    return scores | {name: scores[name][..., :votes] for name in ("joint", "vote_presence")}


def _forward(
    similarity: bool, deformations: bool, learned: Arrays, fixed: Arrays
) -> tuple[Arrays, Arrays]:
    batch, objects, _ = fixed["noise"].shape
    per_vote = floats(batch, objects, fixed["pose"].shape[-1])
    scores = kernel_call(
        scores_forward,
        tasks=batch,
        inputs=learned | fixed,
        outputs={
            "joint": per_vote,
            "vote_presence": per_vote,
            "deformation": floats(batch, objects),
        },
        similarity=similarity,
        deformations=deformations,
    )
    return scores, learned | fixed


def _backward(
    similarity: bool, deformations: bool, saved: Arrays, cotangents: Arrays
) -> tuple[Arrays, None]:
    found = kernel_call(
        scores_backward,
        tasks=len(saved["offsets"]),
        inputs=saved | {f"d_{name}": x for name, x in cotangents.items()},
        outputs={f"d_{name}": floats(*saved[name].shape) for name in ("outputs", "offsets")},
        similarity=similarity,
        deformations=deformations,
    )
    return {"outputs": found["d_outputs"], "offsets": found["d_offsets"]}, None


_scores = from_passes(_forward, _backward, 0, 1)
