"""Object capsules: each turns its vector into votes for where its parts should be."""

import dataclasses
import functools

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax import _pose_entries as entries
from scae_jax._settings import Count, NonNegative, Settings
from scae_jax.models._layers import CapsuleMlp, ExampleKeys, add_noise

SMALLEST_SCALE = 0.01  # Of a vote.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectConfig(Settings):
    count: Count = 24
    features: Count = 32
    hidden: Count = 128
    deformations: bool = True
    similarity: bool = False
    noise: NonNegative = 2.0


class Objects(flax.struct.PyTreeNode):
    """K objects with N votes each."""

    vote_entries: entries.Entries  # Six arrays of [B, K, N].
    scale: Float[Array, "B K N"]
    vote_presence: Float[Array, "B K N"]
    presence_logit: Float[Array, "B K"]
    deformation: Float[Array, " B"]  # Half the sum of squared deformations.

    @property
    def votes(self) -> Float[Array, "B K N 2 3"]:
        return entries.join(self.vote_entries)

    @property
    def prior_presence(self) -> Float[Array, "B K"]:
        return self.vote_presence.max(axis=-1)


class ObjectDecoder(nn.Module):
    config: ObjectConfig
    votes: int
    implementation: str | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "K B D"], keys: ExampleKeys | None = None) -> Objects:
        config, votes = self.config, self.votes
        mlp = functools.partial(CapsuleMlp, implementation=self.implementation)
        features = mlp((config.hidden, config.features), name="features")(x)
        # The released code appends "this capsule exists", which is always 1.
        features = jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)
        widths = [votes] * 6 + [1] * 6 + [1 + votes, votes]
        outputs = mlp((config.hidden, sum(widths)), last_bias=False, name="outputs")(features)
        bias = self.param("bias", nn.initializers.zeros, (1, config.count, sum(widths[6:])))
        outputs = outputs.swapaxes(0, 1) + jnp.pad(bias, [(0, 0), (0, 0), (6 * votes, 0)])
        *poses, logits, scale = jnp.split(outputs, np.cumsum(widths[:-1]), axis=-1)

        deformation = [d if config.deformations else jnp.zeros_like(d) for d in poses[:6]]
        glorot = nn.initializers.glorot_uniform(in_axis=-1, out_axis=0)
        static = jnp.unstack(self.param("static", glorot, (6, 1, config.count, votes)))
        part_params = [s + d for s, d in zip(static, deformation, strict=True)]
        object_to_viewer = entries.from_params(poses[6:], config.similarity)
        part_to_object = entries.from_params(part_params, config.similarity)
        return _make_objects(
            entries.compose(object_to_viewer, part_to_object),
            scale,
            add_noise(logits, keys, config.noise),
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
            deformation=jnp.zeros(len(outputs)),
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
