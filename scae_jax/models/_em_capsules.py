"""The classifier of "Matrix Capsules with EM Routing" (Hinton, Sabour and Frosst, 2018)."""

import dataclasses
import itertools
from typing import Annotated

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax import ops
from scae_jax._settings import (
    Between,
    Count,
    CountOrOff,
    CountOrZero,
    DropoutRate,
    NumberOrOff,
    OwnCode,
    Settings,
)
from scae_jax.models._capsule_layers import (
    Capsules,
    ClassCapsules,
    ConvCapsules,
    PrimaryCapsules,
    RoutingConfig,
)
from scae_jax.models._layers import (
    ConvRelu,
    ExampleKeys,
    GroupNorm,
    drop_features,
    pad_same,
    pad_to_at_least,
)
from scae_jax.models._local_contrast import even_contrast
from scae_jax.models._pose_decoder import PoseDecoder
from scae_jax.models._resampling import shrink, shrunk_size

_WINDOW = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmCapsulesConfig(Settings):
    """The default sizes are those of the paper's full model."""

    channels: Count = 32  # The width of the stem, which is the paper's A.
    primary_types: Count = 32  # The types of primary capsules: B.
    # The types in each layer of convolutional capsules: C and D, or any number of layers.
    conv_types: tuple[Count, ...] = (32, 32)
    # The strides of those layers. Any further ones have a stride of 1.
    conv_strides: tuple[Count, ...] = (2, 1)
    # The side of a pose matrix. Sizes other than 4 run in plain JAX, which is slower.
    pose_size: Annotated[int, Between(2)] = 4
    stem: OwnCode = None  # A Flax module of your own, in place of the first convolution.
    # So many 3x3 convolutions follow the stem, the first with a stride of 2. They are ours.
    extra_convolutions: CountOrZero = 0
    # Group normalisation after each convolution, in so many groups, or fewer to divide its width.
    norm_groups: CountOrOff = 0
    # The share of the channels that training hides from the primary capsules.
    dropout: DropoutRate = 0.0
    # Images of more pixels than a square of this side are averaged down to that for the model.
    resolution: CountOrOff = 0
    # Evens out brightness and contrast within about so many pixels, before the first layer.
    local_contrast: NumberOrOff = 0.0
    # The width of a decoder that redraws the image from class poses (Sabour et al., 2017).
    decoder: CountOrOff = 0
    coordinate_addition: bool = True  # Adds each child's position to its votes for classes.
    routing: RoutingConfig = RoutingConfig()


class EmCapsules(nn.Module):
    """Takes images of any size, best standardised, and returns one capsule per class.

    Pass one key per example for dropout.
    """

    classes: int
    config: EmCapsulesConfig = EmCapsulesConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of the first convolution.
    tf32: bool = False  # Lets accelerators round inside float32 convolutions.

    def setup(self) -> None:
        config, implementation = self.config, self.implementation
        if config.stem:
            fields = {"channels": config.channels, "dtype": self.dtype, "config": config}
            self.conv = config.stem.build(name=None, **fields)
        else:
            self.conv = ConvRelu(config.channels, 5, 2, implementation, self.tf32)
        self.extra = [
            ConvRelu(config.channels, _WINDOW, 1 if layer else 2, implementation, self.tf32)
            for layer in range(config.extra_convolutions)
        ]
        self.norms = [GroupNorm(config.norm_groups) for _ in range(1 + len(self.extra))]
        self.decoder = PoseDecoder(config.decoder)
        self.primary = PrimaryCapsules(config.primary_types, implementation, config.pose_size)
        strides = itertools.chain(config.conv_strides, itertools.repeat(1))
        self.hidden = [
            ConvCapsules(types, _WINDOW, stride, config.routing, implementation)
            for types, stride in zip(config.conv_types, strides, strict=False)
        ]
        self.output = ClassCapsules(
            self.classes, config.coordinate_addition, config.routing, implementation
        )

    def __call__(
        self, images: Float[Array, "B H W C"], keys: ExampleKeys | None = None
    ) -> Capsules:
        capsules = self.output(self._last_hidden(images, keys))
        if self.config.decoder and self.is_initializing():
            self.decode(capsules.pose, capsules.activation, images.shape[1:])
        return capsules

    def decode(
        self, pose: Float[Array, "B J n n"], shown: Float[Array, "B J"], shape: tuple[int, ...]
    ) -> Float[Array, "B h w C"]:
        """Pictures in 0..1 of the classes that `shown` marks, at the model's resolution.

        `shape` is that of one input image.
        """
        size = shrunk_size(shape[0], shape[1], self.config.resolution)
        return self.decoder(pose * shown[..., None, None], (*size, shape[2]))

    def explain(self, images: Array) -> tuple[Array, Array, ops.RoutingHistory]:
        """`ClassCapsules.explain` for these images."""
        return self.output.explain(self._last_hidden(images))

    def _last_hidden(self, images: Array, keys: ExampleKeys | None = None) -> Capsules:
        side = 1  # Of the grid of primary capsules that leaves one position in the last layer.
        for layer in reversed(self.hidden):
            side = (side - 1) * layer.stride + _WINDOW
        images = even_contrast(shrink(images, self.config.resolution), self.config.local_contrast)
        if not self.config.stem:
            least = (4 if self.extra else 2) * (side - 1) + 1
            images = pad_same(pad_to_at_least(images, least), 5, 2)
        features = self.norms[0](self.conv(images.astype(self.dtype)))
        for conv, norm in zip(self.extra, self.norms[1:], strict=True):
            features = norm(conv(pad_same(features, _WINDOW, conv.stride)))
        features = drop_features(features.astype(jnp.float32), keys, self.config.dropout)
        capsules = self.primary(pad_to_at_least(features, side))
        for layer in self.hidden:
            capsules = layer(capsules)
        return capsules
