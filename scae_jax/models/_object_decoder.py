"""Object capsules: each turns its vector into votes for where its parts should be."""

import dataclasses

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax import geometry
from scae_jax._settings import Count, NonNegative, Settings
from scae_jax.models._layers import CapsuleMlp, ExampleKeys, add_noise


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

    votes: Float[Array, "B K N 2 3"]
    scale: Float[Array, "B K N"]
    vote_presence: Float[Array, "B K N"]
    presence_logit: Float[Array, "B K"]
    deformation: Float[Array, " B"]  # Half the sum of squared deformations.

    @property
    def prior_presence(self) -> Float[Array, "B K"]:
        return self.vote_presence.max(axis=-1)


class ObjectDecoder(nn.Module):
    config: ObjectConfig
    votes: int

    @nn.compact
    def __call__(self, x: Float[Array, "K B D"], keys: ExampleKeys | None = None) -> Objects:
        config, votes = self.config, self.votes
        features = CapsuleMlp((config.hidden, config.features), name="features")(x)
        # The released code appends "this capsule exists", which is always 1.
        features = jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)
        sizes = (config.hidden, 6 * votes + 2 * votes + 7)
        outputs = CapsuleMlp(sizes, last_bias=False, name="outputs")(features).swapaxes(0, 1)

        deformation, rest = outputs[..., : 6 * votes], outputs[..., 6 * votes :]
        deformation = deformation.reshape(*rest.shape[:2], 6, votes).swapaxes(2, 3)
        deformation = deformation if config.deformations else jnp.zeros_like(deformation)
        rest += self.param("bias", nn.initializers.zeros, (1, *rest.shape[1:]))
        viewer, logits, scale = jnp.split(rest, [6, 7 + votes], axis=-1)

        static = self.param("static", nn.initializers.glorot_uniform(), (1, *deformation.shape[1:]))
        object_to_viewer = geometry.pose_from_params(viewer[:, :, None], config.similarity)
        part_to_object = geometry.pose_from_params(static + deformation, config.similarity)
        return _make_objects(
            geometry.compose(object_to_viewer, part_to_object),
            scale,
            add_noise(logits, keys, config.noise),
            deformation=jnp.square(deformation).sum(axis=(1, 2, 3)) / 2,
        )


class DirectDecoder(nn.Module):
    """The constellation baseline: points, scales and presences straight from an MLP."""

    config: ObjectConfig
    votes: int

    @nn.compact
    def __call__(self, x: Float[Array, "K B D"], keys: ExampleKeys | None = None) -> Objects:
        sizes = (self.config.hidden, self.config.hidden, 4 * self.votes + 1)
        outputs = CapsuleMlp(sizes, name="outputs")(x).swapaxes(0, 1)
        points, scale, logits = jnp.split(outputs, [2 * self.votes, 3 * self.votes], axis=-1)
        points = points.reshape(*scale.shape, 2, 1)
        identity = jnp.broadcast_to(jnp.eye(2), (*scale.shape, 2, 2))
        return _make_objects(
            jnp.concatenate([identity, points], axis=-1),
            scale,
            add_noise(logits, keys, self.config.noise),
            deformation=jnp.zeros(len(outputs)),
        )


def _make_objects(
    votes: Array, raw_scale: Array, logits: Float[Array, "B K N+1"], deformation: Array
) -> Objects:
    """`logits` holds each object's presence, then its votes'."""
    presence = nn.sigmoid(logits)
    return Objects(
        votes=votes,
        scale=nn.softplus(raw_scale + 0.5) + 0.01,
        vote_presence=presence[..., :1] * presence[..., 1:],
        presence_logit=logits[..., 0],
        deformation=deformation,
    )
