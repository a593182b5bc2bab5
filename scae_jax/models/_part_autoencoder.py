"""The part capsule autoencoder: an image as a few posed, coloured templates."""

import math
from typing import Any, Literal

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax import geometry, ops
from scae_jax.models.layers import (
    ConvRelu,
    ExampleKeys,
    add_noise,
    dense,
    einsum,
    fan_in_normal,
    pad_to_at_least,
)
from scae_jax.ops._matmuls import grouped_matmul
from scae_jax.settings import Count, CountOrZero, NonNegative, Positive, Settings

_WINDOW = 3
_COLOR_HIDDEN = 32


class PartConfig(Settings):
    count: Count = 24  # The number of part capsules.
    template_size: Count = 11  # The side of a part's template, in pixels.
    # The numbers that describe a part, besides its pose and presence.
    special_features: CountOrZero = 16
    channels: Count = 128  # The width of each convolution.
    strides: tuple[Count, ...] = (2, 2, 1, 1)  # There is one 3x3 convolution for each stride.
    # How positions become parts. `released` is attention with the released code's reshape.
    pooling: Literal["attention", "released", "mean", "linear"] = "attention"
    # A template's opacity is learned, or tied to its intensity.
    alpha: Literal["learned", "tied"] = "learned"
    target: Literal["pixels", "sobel"] = "pixels"  # The parts draw the image, or its edges.
    similarity: bool = False  # Restricts poses to a rotation, one scale and a shift.
    # Training adds up to this much to the logits of presences, either way.
    noise: NonNegative = 2.0
    sigma: Positive = 1.0  # The deviation of a pixel in the image's likelihood.


class Parts(flax.struct.PyTreeNode):
    """M parts of each image. A pose maps its template into the image, each spanning -1..1."""

    pose: Float[Array, "B M 2 3"]
    presence: Float[Array, "B M"]
    features: Float[Array, "B M F"]


class PartEncoder(nn.Module):
    """Finds the parts in images (equation 6). With a key for each example, it adds noise."""

    config: PartConfig
    implementation: str | None = None
    tf32: bool = False

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"], keys: ExampleKeys | None = None) -> Parts:
        config = self.config
        x = pad_to_at_least(images, _receptive_field(config.strides))
        options = self.implementation, self.tf32
        for layer, stride in enumerate(config.strides):
            x = ConvRelu(config.channels, _WINDOW, stride, *options, name=f"conv_{layer}")(x)
        x = x.reshape(x.shape[0], -1, config.channels).astype(jnp.float32)
        outputs = self._pool(x, 7 + config.special_features)
        pose, logit = self.pose_and_logit(outputs)
        return Parts(
            pose=geometry.pose_from_params(pose, config.similarity),
            presence=nn.sigmoid(add_noise(logit, keys, config.noise)),
            features=outputs[..., 6:-1],
        )

    def pose_and_logit(self, outputs: Float[Array, "B M 7+F"]) -> tuple[Array, Array]:
        return outputs[..., :6], outputs[..., -1]

    def _pool(self, x: Float[Array, "B P D"], width: int) -> Float[Array, "B M width"]:
        batch, positions, channels = x.shape
        parts, pooling = self.config.count, self.config.pooling
        if pooling == "linear":
            return dense(x.reshape(batch, -1), parts * width, "head").reshape(batch, parts, width)
        x += self.param("position_bias", nn.initializers.zeros, (1, positions, channels))
        if pooling == "mean":
            return dense(x.mean(axis=1), parts * width, "head").reshape(batch, parts, width)

        # Attention weights sum to 1, so pooling before the projection is exact, and cheaper.
        attention = nn.softmax(dense(x, parts, "attention"), axis=1)
        pooled = einsum("bpm,bpd->mbd", attention, x)
        kernel = self.param("kernel", fan_in_normal(channels), (parts, channels, width))
        outputs = grouped_matmul(pooled, kernel, implementation=self.implementation)
        outputs += self.param("bias", nn.initializers.zeros, (parts, 1, width))
        if pooling == "released":
            return outputs.transpose(1, 2, 0).reshape(batch, -1).reshape(batch, parts, width)
        return outputs.swapaxes(0, 1)


def _receptive_field(strides: tuple[int, ...]) -> int:
    field = 1
    for stride in reversed(strides):
        field = (field - 1) * stride + _WINDOW
    return field


class Appearance(flax.struct.PyTreeNode):
    """What parts look like, wherever they are put. `log_prob` is equations 8 to 10."""

    templates: Float[Array, "*B M h w C"]  # With the axis B, each image has its own.
    alpha: Float[Array, "*B M h w"] | None  # The logits of their opacity.
    temperature: Float[Array, ""] | None
    color: Float[Array, "B M C"]
    background: Float[Array, " C"]
    background_logit: Array

    def log_prob(self, target: Array, pose: Array, presence: Array, **options: Any) -> Array:
        return ops.template_mixture_log_prob(
            target, pose=pose, presence=presence, **vars(self), **options
        )

    def render(self, image_size: tuple[int, int], pose: Array, presence: Array) -> ops.Rendering:
        return ops.render_templates(image_size, pose=pose, presence=presence, **vars(self))


class PartDecoder(nn.Module):
    """Holds the templates, and colours them by the special features (equation 7)."""

    config: PartConfig

    @nn.compact
    def __call__(self, features: Float[Array, "B M F"], channels: int) -> Appearance:
        config, zeros = self.config, nn.initializers.zeros
        shape = (config.count, config.template_size, config.template_size, channels)
        templates = nn.sigmoid(self.param("templates", _orthogonal_templates, shape))
        background = nn.sigmoid(self.param("background", zeros, (channels,)))
        if config.special_features:
            hidden = nn.relu(dense(features, _COLOR_HIDDEN, "color_hidden"))
            color = nn.sigmoid(dense(hidden, channels, "color"))
        else:
            color = jnp.ones((*features.shape[:2], channels))

        if config.alpha == "tied":
            temperature = nn.softplus(self.param("temperature", zeros, ()) + 0.5) + 1e-4
            logit = background / temperature
            return Appearance(templates, None, temperature, color, background, logit)
        alpha = self.param("alpha", zeros, shape[:-1])
        background_logit = nn.softplus(self.param("background_logit", zeros, ()))
        return Appearance(templates, alpha, None, color, background, background_logit)


def _orthogonal_templates(key: Array, shape: tuple[int, ...]) -> Array:
    """Rows of the Q factor of a uniform random matrix, rescaled to 0..1."""
    count, pixels = shape[0], math.prod(shape[1:])
    size = max(count, pixels, 2)
    rows = jnp.linalg.qr(jax.random.uniform(key, (size, size)))[0][:count, :pixels]
    return ((rows - rows.min()) / (jnp.ptp(rows) + 1e-8)).reshape(shape)
