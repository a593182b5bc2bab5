"""Object capsules: each turns its vector into votes for where its parts should be."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.models.layers import CapsuleMlp, ExampleKeys, add_noise
from scae_jax.ops import MixtureResult
from scae_jax.ops._object_votes import (
    Objects,
    Predictions,
    cast_votes,
    explain_parts,
    make_objects,
    output_widths,
)
from scae_jax.settings import Count, NonNegative, Settings


class ObjectConfig(Settings):
    count: Count = 24  # The number of object capsules.
    features: Count = 32  # The width of an object's features.
    hidden: Count = 128  # The width of each object's MLPs.
    deformations: bool = True  # Lets the input change where an object expects its parts.
    similarity: bool = False  # Restricts poses to a rotation, one scale and a shift.
    # Training adds up to this much to the logits of presences, either way.
    noise: NonNegative = 2.0


class ObjectDecoder(nn.Module):
    """Turns each object's vector into its votes for the poses of parts (equations 2 and 3)."""

    config: ObjectConfig
    votes: int
    implementation: str | None = None

    def __call__(self, x: Float[Array, "K B D"], keys: ExampleKeys | None = None) -> Objects:
        return cast_votes(self._predict(x, keys), **self._options)

    def explain(
        self,
        x: Float[Array, "K B D"],
        keys: ExampleKeys | None,
        pose: Float[Array, "B N 6"],
        presence: Float[Array, "B N"],
        normalize: bool,
    ) -> tuple[Objects, MixtureResult]:
        """The objects, and the likelihood of these parts under their votes (equation 11)."""
        return explain_parts(
            self._predict(x, keys),
            pose,
            presence,
            normalize=normalize,
            implementation=self.implementation,
            **self._options,
        )

    @property
    def _options(self) -> dict[str, bool]:
        return {"similarity": self.config.similarity, "deformations": self.config.deformations}

    @nn.compact
    def _predict(self, x: Float[Array, "K B D"], keys: ExampleKeys | None) -> Predictions:
        config, widths = self.config, output_widths(self.votes)
        mlp = functools.partial(CapsuleMlp, implementation=self.implementation)
        features = mlp((config.hidden, config.features), name="features")(x)
        # The released code appends "this capsule exists", which is always 1.
        features = jnp.concatenate([features, jnp.ones_like(features[..., :1])], axis=-1)
        outputs = mlp((config.hidden, sum(widths)), last_bias=False, name="outputs")(features)
        bias = self.param("bias", nn.initializers.zeros, (1, config.count, sum(widths[6:])))
        glorot = nn.initializers.glorot_uniform(in_axis=-1, out_axis=0)
        static = self.param("static", glorot, (6, 1, config.count, self.votes))
        zeros = jnp.zeros_like(x[..., :1], jnp.float32).swapaxes(0, 1)
        noise = add_noise(zeros + np.zeros((1, 1, 1 + self.votes), "f"), keys, config.noise)
        return Predictions(outputs, static, bias, noise)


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
        return make_objects(
            (one, zero, across, zero, one, down),
            scale,
            add_noise(logits, keys, self.config.noise),
            deformation=jnp.zeros(outputs.shape[0]),
        )
