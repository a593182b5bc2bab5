"""The constellation capsule autoencoder: groups of points in the plane."""

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from scae_jax import ops
from scae_jax.models._object_decoder import DirectDecoder, ObjectConfig, ObjectDecoder, Objects
from scae_jax.models._object_encoder import ObjectEncoder, ObjectEncoderConfig
from scae_jax.models.layers import ExampleKeys
from scae_jax.settings import Count, Settings


class ConstellationConfig(Settings):
    encoder: ObjectEncoderConfig = ObjectEncoderConfig(blocks=4, heads=4, hidden=128, out=32)
    objects: ObjectConfig = ObjectConfig(count=3, similarity=True)
    votes: Count = 4  # The most points that an object predicts.
    baseline: bool = False  # Uses the paper's baseline, which predicts points without poses.


class ConstellationOutput(flax.struct.PyTreeNode):
    presence: Float[Array, "B M"]  # Of the input points.
    objects: Objects
    mixture: ops.MixtureResult  # Of points, under all the votes of all the objects.

    @property
    def assignment(self) -> Int[Array, "B M"]:
        """The object that each point belongs to."""
        return self.mixture.winner // self.objects.scale.shape[-1]

    @property
    def posterior_presence(self) -> Float[Array, "B K"]:
        return self.mixture.posterior.mean(axis=1).reshape(self.objects.scale.shape).sum(axis=-1)


class ConstellationAutoencoder(nn.Module):
    config: ConstellationConfig = ConstellationConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of the attention.

    @nn.compact
    def __call__(
        self,
        points: Float[Array, "B M 2"],
        presence: Float[Array, "B M"],
        keys: ExampleKeys | None = None,
    ) -> ConstellationOutput:
        config, batch = self.config, len(points)
        fields = config.encoder, config.objects.count, self.dtype, self.implementation
        encoder = ObjectEncoder(*fields, name="object_encoder")
        decoder_class = DirectDecoder if config.baseline else ObjectDecoder
        decoder = decoder_class(
            config.objects, config.votes, self.implementation, name="object_decoder"
        )
        objects = decoder(encoder(*config.encoder.shown(points, presence)), keys)
        mixture = ops.point_mixture(
            points,
            presence,
            objects.votes[..., 2].reshape(batch, -1, 2),
            objects.scale.reshape(batch, -1),
            objects.vote_presence.reshape(batch, -1),
        )
        return ConstellationOutput(presence, objects, mixture)
