"""`score_votes` on CPUs: lays the arrays out for its kernels, and calls them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax.kernels.cpu.native.call import floats, kernel_call
from scae_jax.kernels.cpu.native.language import LANES
from scae_jax.kernels.cpu.objects.kernels import scores_backward, scores_forward
from scae_jax.kernels.passes import Arrays, Specs, through_kernels


def score_votes(learned: Arrays, fixed: Arrays, **form: Any) -> Arrays:
    votes = fixed["pose"].shape[1]
    ends = [*(votes * np.arange(1, 7)), 7 * votes + 7, 8 * votes + 7]

    def pad(array: Array, ends: list[int]) -> Array:
        """Makes whole vectors of the runs of votes that have these ends."""
        if votes % LANES == 0:
            return array
        widths = [(0, 0)] * (array.ndim - 1) + [(0, -votes % LANES)]
        return jnp.concatenate([jnp.pad(x, widths) for x in jnp.split(array, ends[:-1], -1)], -1)

    learned = {name: pad(x, ends) for name, x in learned.items()}
    noise, pose = pad(fixed["noise"], [votes + 1]), pad(fixed["pose"].swapaxes(1, 2), [votes])
    scores = through_kernels(_forward, _backward, learned, {"noise": noise, "pose": pose}, **form)
    return scores | {name: scores[name][..., :votes] for name in ("joint", "vote_presence")}


def _forward(arrays: Arrays, **form: Any) -> Arrays:
    batch, objects, _ = arrays["noise"].shape
    per_vote = floats(batch, objects, arrays["pose"].shape[-1])
    outputs = {"joint": per_vote, "vote_presence": per_vote, "deformation": floats(batch, objects)}
    return kernel_call(scores_forward, tasks=batch, inputs=arrays, outputs=outputs, **form)


def _backward(arrays: Arrays, wanted: Specs, **form: Any) -> Arrays:
    objects = len(arrays["offsets"])
    return kernel_call(scores_backward, tasks=objects, inputs=arrays, outputs=wanted, **form)
