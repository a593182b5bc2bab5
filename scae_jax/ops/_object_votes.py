"""From the outputs of the objects' MLPs to their votes, and the parts' likelihood under those."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.geometry import _entries as entries
from scae_jax.kernels.cpu import objects as cpu
from scae_jax.kernels.cuda import objects as gpu
from scae_jax.kernels.dispatch import dispatch
from scae_jax.kernels.passes import Arrays
from scae_jax.kernels.shapes import check_shapes
from scae_jax.ops._pose_mixtures import MixtureResult, mixture_result, vote_posterior, vote_scores

SMALLEST_SCALE = 0.01  # Of a vote.


class Objects(flax.struct.PyTreeNode):
    """K objects with N votes each."""

    vote_entries: entries.Entries  # Six arrays of [B, K, N].
    scale: Float[Array, "B K N"]
    vote_presence: Float[Array, "B K N"]
    presence_logit: Float[Array, "B K"]
    deformation: Float[Array, " B"]  # Half the sum of squared deformations.

    @classmethod
    def from_votes(
        cls,
        votes: Float[Array, "B K N 2 3"],
        scale: Float[Array, "B K N"],
        vote_presence: Float[Array, "B K N"],
    ) -> "Objects":
        """For a decoder of your own. Its `deformation` is 0, which `replace` can change."""
        present = vote_presence.max(axis=-1).clip(1e-6, 1 - 1e-6)
        flat: Any = tuple(jnp.unstack(votes.reshape(*scale.shape, 6), axis=-1))
        return cls(
            flat, scale, vote_presence, jax.scipy.special.logit(present), jnp.zeros(scale.shape[:1])
        )

    @property
    def votes(self) -> Float[Array, "B K N 2 3"]:
        return entries.join(self.vote_entries)

    @property
    def prior_presence(self) -> Float[Array, "B K"]:
        """Equation 12: the largest of an object's votes' presences."""
        return self.vote_presence.max(axis=-1)


class Predictions(NamedTuple):
    """What the MLPs of equation 2 give, with the parameters that are added to it."""

    outputs: Float[Array, "K B W"]  # In the order of `output_widths`.
    static: Float[Array, "6 1 K N"]  # The parts' poses in their object, before any deformation.
    bias: Float[Array, "1 K V"]  # Of all the outputs but deformations.
    noise: Float[Array, "B K N+1"]  # On the logits of presences.


def output_widths(votes: int) -> list[int]:
    """Of deformations, the object's pose, its and its votes' presences, and their scales."""
    return [votes] * 6 + [1] * 6 + [1 + votes, votes]


def cast_votes(predicted: Predictions, *, similarity: bool, deformations: bool) -> Objects:
    """Equation 3 of Kosiorek et al. (2019): V_kn = OV_k OP_kn.

    OV is an object's pose in the image. OP, a part's pose in the object, is static + deformation.
    """
    outputs, static, bias, noise = predicted
    votes = static.shape[-1]
    outputs = outputs.swapaxes(0, 1) + jnp.pad(bias, [(0, 0), (0, 0), (6 * votes, 0)])
    *poses, logits, scale = jnp.split(outputs, np.cumsum(output_widths(votes)[:-1]), axis=-1)

    deformation = [d if deformations else jnp.zeros_like(d) for d in poses[:6]]
    part_params = [s + d for s, d in zip(jnp.unstack(static), deformation, strict=True)]
    object_to_viewer = entries.from_params(poses[6:], similarity)
    part_to_object = entries.from_params(part_params, similarity)
    return make_objects(
        entries.compose(object_to_viewer, part_to_object),
        scale,
        logits + noise,
        deformation=jnp.sum(sum(jnp.square(d) for d in deformation), axis=(1, 2)) / 2,
    )


def make_objects(
    votes: entries.Entries, raw_scale: Array, logits: Float[Array, "B K N+1"], deformation: Array
) -> Objects:
    """`logits` holds each object's presence, then its votes'."""
    presence = jax.nn.sigmoid(logits)
    return Objects(
        vote_entries=votes,
        scale=jax.nn.softplus(raw_scale + 0.5) + SMALLEST_SCALE,
        vote_presence=presence[..., :1] * presence[..., 1:],
        presence_logit=logits[..., 0],
        deformation=deformation,
    )


def explain_parts(
    predicted: Predictions,
    pose: Float[Array, "B N 6"],
    presence: Float[Array, "B N"],
    *,
    normalize: bool,
    implementation: str | None,
    **options: bool,
) -> tuple[Objects, MixtureResult]:
    """`cast_votes`, then `part_pose_mixture` of these poses, which get no gradient.

    Kernels do both at once, and never write the votes.
    """
    arrays, axes = (predicted, jax.lax.stop_gradient(pose)), (Predictions(1, None, None, 0), 0)  # type: ignore[arg-type]
    scores = dispatch("vote_scores", _SCORES, implementation, *arrays, axes=axes, **options)
    joint, weight = scores["joint"], scores["vote_presence"]
    shares: tuple[Array, Array] = dispatch("vote_posterior", _POSTERIORS, implementation, joint)

    # The scores are all that training needs, so XLA drops the rest of `objects` there.
    objects = cast_votes(predicted, **options)
    objects = objects.replace(vote_presence=weight, deformation=scores["deformation"])
    return objects, mixture_result(joint, *shares, presence, weight if normalize else None)


def _score_plainly(predicted: Predictions, pose: Array, **options: bool) -> Arrays:
    objects = cast_votes(predicted, **options)
    pairs = zip(jnp.unstack(pose[:, None], axis=-1), objects.vote_entries, strict=True)
    distance = jnp.asarray(sum(jnp.square(found - vote) for found, vote in pairs))
    joint = vote_scores(distance, 6, objects.scale, objects.vote_presence)
    return {
        "joint": joint,
        "vote_presence": objects.vote_presence,
        "deformation": objects.deformation,
    }


def _score_with(
    kernels: Callable[..., Arrays], predicted: Predictions, pose: Array, **options: bool
) -> Arrays:
    """They give `joint` and `vote_presence` [B, K, N], and each object's `deformation` [B, K].

    `joint` is the log of a vote's presence times the density that it gives its part's pose.
    `offsets` are added to `outputs`.
    """
    (outputs, static, bias, noise), votes = predicted, pose.shape[1]
    offsets = jnp.concatenate([*static[:, 0], bias[0]], axis=-1)
    check_shapes(
        outputs=(outputs, f"K B {8 * votes + 7}"),
        offsets=(offsets, f"K {8 * votes + 7}"),
        noise=(noise, f"B K {votes + 1}"),
        pose=(pose, "B N 6"),
    )
    arrays = {"outputs": outputs, "offsets": offsets}, {"noise": noise, "pose": pose}
    scores = kernels(*jax.tree.map(jnp.float32, arrays), **options)
    return scores | {"deformation": scores["deformation"].sum(axis=1)}


_SCORES: dict[str, Callable[..., Arrays]] = {
    "xla": _score_plainly,
    "cpu": functools.partial(_score_with, cpu.score_votes),
    "gpu": functools.partial(_score_with, gpu.score_votes),
}
_POSTERIORS = {"xla": vote_posterior, "gpu": gpu.posterior}
