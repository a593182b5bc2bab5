"""Object capsules: each turns its vector into votes for where its parts should be."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.scipy.special import logit
from jaxtyping import Array, Float

from scae_jax import _pose_entries as entries
from scae_jax._settings import Count, NonNegative, Settings
from scae_jax.models._layers import CapsuleMlp, ExampleKeys, add_noise
from scae_jax.ops._dispatch import IMPLEMENTATIONS, dispatch
from scae_jax.ops._object_mixture import SCORE_KERNELS, posterior
from scae_jax.ops._pose_mixtures import MixtureResult, mixture_result, vote_scores

SMALLEST_SCALE = 0.01  # Of a vote.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectConfig(Settings):
    count: Count = 24  # The number of object capsules.
    features: Count = 32  # The width of an object's features.
    hidden: Count = 128  # The width of each object's MLPs.
    deformations: bool = True  # Lets the input change where an object expects its parts.
    similarity: bool = False  # Restricts poses to a rotation, one scale and a shift.
    # Training adds up to this much to the logits of presences, either way.
    noise: NonNegative = 2.0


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
        return cls(flat, scale, vote_presence, logit(present), jnp.zeros(scale.shape[:1]))

    @property
    def votes(self) -> Float[Array, "B K N 2 3"]:
        return entries.join(self.vote_entries)

    @property
    def prior_presence(self) -> Float[Array, "B K"]:
        return self.vote_presence.max(axis=-1)


class ObjectDecoder(nn.Module):
    """Turns each object's vector into its votes for the poses of parts (equations 2 to 4)."""

    config: ObjectConfig
    votes: int
    implementation: str | None = None

    def __call__(self, x: Float[Array, "K B D"], keys: ExampleKeys | None = None) -> Objects:
        return self._objects(self._outputs(x), self._noise(x, keys))

    def explain(
        self,
        x: Float[Array, "K B D"],
        keys: ExampleKeys | None,
        pose: Float[Array, "B N 6"],
        presence: Float[Array, "B N"],
        normalize: bool,
    ) -> tuple[Objects, MixtureResult]:
        """The objects, and `part_pose_mixture` of these poses, which get no gradient."""
        config, raw = self.config, self._outputs(x)
        noise = self._noise(x, keys)

        def plainly(raw: tuple[Array, ...], noise: Array, pose: Array) -> dict[str, Array]:
            objects = self._objects(raw, noise)
            pairs = zip(jnp.unstack(pose[:, None], axis=-1), objects.vote_entries, strict=True)
            distance = jnp.asarray(sum(jnp.square(found - vote) for found, vote in pairs))
            weight = objects.vote_presence
            joint = vote_scores(distance, 6, objects.scale, weight)
            return {"joint": joint, "vote_presence": weight, "deformation": objects.deformation}

        def with_kernel(
            kernel: Callable[..., Mapping[str, Array]],
            raw: tuple[Array, ...],
            noise: Array,
            pose: Array,
        ) -> dict[str, Array]:
            outputs, static, bias = raw
            arrays = outputs, jnp.concatenate([*static[:, 0], bias[0]], axis=-1), noise, pose
            scores = kernel(
                *(array.astype(jnp.float32) for array in arrays),
                similarity=config.similarity,
                deformations=config.deformations,
            )
            return {**scores, "deformation": scores["deformation"].sum(axis=1)}

        ways = dict.fromkeys(IMPLEMENTATIONS, plainly) | {
            name: functools.partial(with_kernel, kernel) for name, kernel in SCORE_KERNELS.items()
        }
        arrays, axes = (raw, noise, stop_gradient(pose)), ((1, None, None), 0, 0)
        scores = dispatch("vote_scores", ways, self.implementation, *arrays, axes=axes)
        shares = posterior(scores["joint"], self.implementation)

        # The scores are all that training needs, so XLA drops the rest of `objects` there.
        joint, weight = scores["joint"], scores["vote_presence"]
        objects = self._objects(raw, noise)
        objects = objects.replace(vote_presence=weight, deformation=scores["deformation"])
        return objects, mixture_result(joint, *shares, presence, weight if normalize else None)

    @property
    def _widths(self) -> list[int]:
        """Of deformations, the object's pose, its and its votes' presences, and their scales."""
        return [self.votes] * 6 + [1] * 6 + [1 + self.votes, self.votes]

    @nn.compact
    def _outputs(self, x: Float[Array, "K B D"]) -> tuple[Array, Array, Array]:
        """The MLPs' outputs, the static part poses, and the bias of all but deformations."""
        config, widths = self.config, self._widths
        mlp = functools.partial(CapsuleMlp, implementation=self.implementation)
        features = mlp((config.hidden, config.features), name="features")(x)
        # The released code appends "this capsule exists", which is always 1.
        features = jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)
        outputs = mlp((config.hidden, sum(widths)), last_bias=False, name="outputs")(features)
        bias = self.param("bias", nn.initializers.zeros, (1, config.count, sum(widths[6:])))
        glorot = nn.initializers.glorot_uniform(in_axis=-1, out_axis=0)
        return outputs, self.param("static", glorot, (6, 1, config.count, self.votes)), bias

    def _noise(self, x: Float[Array, "K B D"], keys: ExampleKeys | None) -> Float[Array, "B K N+1"]:
        zeros = jnp.zeros_like(x[..., :1], jnp.float32).swapaxes(0, 1)
        return add_noise(zeros + np.zeros((1, 1, 1 + self.votes), "f"), keys, self.config.noise)

    def _objects(self, raw: tuple[Array, ...], noise: Array) -> Objects:
        config, (outputs, static, bias) = self.config, raw
        outputs = outputs.swapaxes(0, 1) + jnp.pad(bias, [(0, 0), (0, 0), (6 * self.votes, 0)])
        *poses, logits, scale = jnp.split(outputs, np.cumsum(self._widths[:-1]), axis=-1)

        deformation = [d if config.deformations else jnp.zeros_like(d) for d in poses[:6]]
        part_params = [s + d for s, d in zip(jnp.unstack(static), deformation, strict=True)]
        object_to_viewer = entries.from_params(poses[6:], config.similarity)
        part_to_object = entries.from_params(part_params, config.similarity)
        return _make_objects(
            entries.compose(object_to_viewer, part_to_object),
            scale,
            logits + noise,
            deformation=jnp.sum(sum(jnp.square(d) for d in deformation), axis=(1, 2)) / 2,
        )


class DirectDecoder(nn.Module):
    """The constellation baseline: points, scales and presences straight from an MLP."""

    config: ObjectConfig
    votes: int
    implementation: str | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "K B D"], keys: ExampleKeys | None = None) -> Objects:
        sizes = (self.config.hidden, self.config.hidden, 4 * self.votes + 1)
        outputs = CapsuleMlp(sizes, self.implementation, name="outputs")(x).swapaxes(0, 1)
        across, down, scale, logits = jnp.split(outputs, self.votes * np.arange(1, 4), axis=-1)
        zero, one = jnp.zeros_like(scale), jnp.ones_like(scale)
        return _make_objects(
            (one, zero, across, zero, one, down),
            scale,
            add_noise(logits, keys, self.config.noise),
            deformation=jnp.zeros(outputs.shape[0]),
        )


def _make_objects(
    votes: entries.Entries, raw_scale: Array, logits: Float[Array, "B K N+1"], deformation: Array
) -> Objects:
    """`logits` holds each object's presence, then its votes'."""
    presence = nn.sigmoid(logits)
    return Objects(
        vote_entries=votes,
        scale=nn.softplus(raw_scale + 0.5) + SMALLEST_SCALE,
        vote_presence=presence[..., :1] * presence[..., 1:],
        presence_logit=logits[..., 0],
        deformation=deformation,
    )
