"""The Stacked Capsule Autoencoder (Kosiorek, Sabour, Teh and Hinton, 2019)."""

import math
from typing import Any, ClassVar

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax import ops
from scae_jax.kernels.numerics import HALF_LOG_TWO_PI
from scae_jax.models._object_decoder import ObjectConfig, ObjectDecoder
from scae_jax.models._object_encoder import ObjectEncoder, ObjectEncoderConfig
from scae_jax.models._part_autoencoder import (
    Appearance,
    PartConfig,
    PartDecoder,
    PartEncoder,
    Parts,
)
from scae_jax.models._serialization import register_output
from scae_jax.models.layers import ExampleKeys, fold_keys, stage
from scae_jax.ops._object_votes import Objects
from scae_jax.settings import OwnCode, Settings


class ScaeConfig(Settings):
    """The defaults are the paper's MNIST model."""

    parts: PartConfig = PartConfig()
    encoder: ObjectEncoderConfig = ObjectEncoderConfig()
    objects: ObjectConfig = ObjectConfig()
    # Normalises the weights of votes, as the paper does and the released code does not.
    normalize_mixture: bool = False
    part_encoder: OwnCode = None  # A Flax module of your own, in place of `PartEncoder`.
    part_decoder: OwnCode = None  # Likewise for `PartDecoder`.
    object_encoder: OwnCode = None  # Likewise for `ObjectEncoder`.
    object_decoder: OwnCode = None  # Likewise for `ObjectDecoder`.


class ScaeOutput(flax.struct.PyTreeNode):
    target: Float[Array, "B H W C"]  # What is reconstructed: the images, or their edges.
    parts: Parts
    appearance: Appearance
    objects: Objects
    mixture: ops.MixtureResult  # Of part poses, under the objects' votes.
    image_log_prob: Float[Array, " B"]
    image_excess: Float[Array, " B"]  # How far -image_log_prob is above its lowest possible value.

    @property
    def prior_presence(self) -> Float[Array, "B K"]:
        return self.objects.prior_presence

    @property
    def posterior_presence(self) -> Float[Array, "B K"]:
        """Equation 12, but as a share of the parts, as in the released code."""
        return self.mixture.posterior.mean(axis=1)

    @property
    def predicted_pose(self) -> Float[Array, "B M 2 3"]:
        """The vote of each part's likeliest object."""
        winner = self.mixture.winner[:, None, :, None, None]
        return jnp.take_along_axis(self.objects.votes, winner, axis=1)[:, 0]

    def render_parts(self) -> ops.Rendering:
        """The reconstruction with parts where the part encoder put them."""
        return self._render(self.parts.pose)

    def render_objects(self) -> ops.Rendering:
        """The reconstruction with each part where its likeliest object predicts it."""
        return self._render(self.predicted_pose)

    def _render(self, pose: Array) -> ops.Rendering:
        _, height, width, _ = self.target.shape
        return self.appearance.render((height, width), pose, self.parts.presence)


# These names are stored in users' files, so they never change.
register_output(ScaeOutput, "scae_jax.ScaeOutput")
register_output(Parts, "scae_jax.Parts")
register_output(Appearance, "scae_jax.PaperAppearance")
register_output(Objects, "scae_jax.Objects")
register_output(ops.MixtureResult, "scae_jax.MixtureResult")


def check_images(images: Array) -> None:
    """Raises unless they are a batch of floats.

    >>> check_images(jnp.zeros((1, 28, 28, 1)))
    """
    if images.ndim != 4 or not jnp.issubdtype(images.dtype, jnp.floating):
        raise ValueError(
            "images must be floats in 0..1 of shape [B, H, W, C], "
            f"not {images.dtype} of shape {list(images.shape)}."
        )


def image_excess(log_prob: Float[Array, " B"], drawn: Array, least_sigma: float) -> Array:
    """How far -log_prob is above that of a perfect reconstruction of the images `drawn`.

    >>> image_excess(jnp.array([-1.0]), jnp.zeros((1, 1, 1, 1)), 1.0).round(2)
    Array([0.08], dtype=float32)
    """
    return -log_prob - math.prod(drawn.shape[1:]) * (math.log(least_sigma) + HALF_LOG_TWO_PI)


class Scae(nn.Module):
    """Takes images in 0..1. Pass one key per example to add the presence noise of training."""

    config: ScaeConfig = ScaeConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of convolutions and attention.
    tf32: bool = False  # Lets accelerators round inside float32 convolutions.
    part_encoder_class: ClassVar[type[nn.Module]] = PartEncoder

    @nn.compact
    def __call__(
        self, images: Float[Array, "B H W C"], keys: ExampleKeys | None = None
    ) -> ScaeOutput:
        check_images(images)
        parts = self.find_parts(images, fold_keys(keys, 0))
        target = ops.sobel_target(images) if self.config.parts.target == "sobel" else images
        appearance, image_log_prob, excess = self.redraw(target, parts)

        # The objects reach the part encoder only through the special features.
        pose = stop_gradient(parts.pose).reshape(*parts.presence.shape, 6)
        presence = stop_gradient(parts.presence)
        templates = appearance.templates.reshape(-1, *appearance.templates.shape[-4:])
        colored = stop_gradient(templates * appearance.color[:, :, None, None])
        looks = colored.reshape(*pose.shape[:2], -1)
        inputs = jnp.concatenate([pose, 1 - presence[..., None], parts.features, looks], axis=-1)
        encoded = self._encode(inputs, presence)
        objects, mixture = self._explain(encoded, fold_keys(keys, 1), pose, presence)
        return ScaeOutput(target, parts, appearance, objects, mixture, image_log_prob, excess)

    @nn.nowrap
    def find_parts(self, images: Array, keys: ExampleKeys | None) -> Parts:
        """Equation 6."""
        config = self.config.parts
        encoder = self._stage("part_encoder", self.part_encoder_class, config, tf32=self.tf32)
        return encoder(images.astype(self.dtype), keys)

    @nn.nowrap
    def redraw(self, target: Array, parts: Parts) -> tuple[Appearance, Array, Array]:
        """Equations 7 to 10: the parts' looks, the target's log-likelihood, and its excess."""
        config = self.config.parts
        look = self._stage("part_decoder", PartDecoder, config)(parts.features, target.shape[3])
        options = {"sigma": config.sigma, "implementation": self.implementation}
        log_prob = look.log_prob(target, parts.pose, parts.presence, **options)
        return look, log_prob, image_excess(log_prob, target, config.sigma)

    @nn.nowrap
    def _encode(self, parts: Float[Array, "B M D"], presence: Float[Array, "B M"]) -> Any:
        """Equation 1."""
        fields = {"objects": self.config.objects.count, "dtype": self.dtype}
        encoder = self._stage("object_encoder", ObjectEncoder, self.config.encoder, **fields)
        return encoder(*self.config.encoder.shown(parts, presence))

    @nn.nowrap
    def _stage(self, name: str, usual: type[nn.Module], config: Settings, **fields: Any) -> Any:
        own = getattr(self.config, name)
        return stage(own, usual, name, config=config, implementation=self.implementation, **fields)

    @nn.nowrap
    def _explain(
        self, encoded: Array, keys: ExampleKeys | None, pose: Array, presence: Array
    ) -> tuple[Objects, ops.MixtureResult]:
        """Equations 2, 3 and 11."""
        config, normalize = self.config, self.config.normalize_mixture
        decoder = self._stage(
            "object_decoder", ObjectDecoder, config.objects, votes=config.parts.count
        )
        if type(decoder) is ObjectDecoder and self.implementation != "reference":
            return decoder.explain(encoded, keys, pose, presence, normalize)  # The same, fused.
        objects = decoder(encoded, keys)
        votes = objects.votes.reshape(*objects.scale.shape, 6)
        return objects, ops.part_pose_mixture(
            pose, presence, votes, objects.scale, objects.vote_presence, normalize=normalize
        )
