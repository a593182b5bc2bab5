"""The paper's matrix capsules, with our stem and a decoder."""

from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.extensions._backbones.inputs import Inputs
from scae_jax.extensions._pose_decoder import PoseDecoder
from scae_jax.extensions._resampling import shrink, shrunk_size
from scae_jax.extensions._residual import GroupNorm, ResidualConfig, ResidualStem
from scae_jax.models import Capsules, EmCapsules, EmCapsulesConfig, even_contrast
from scae_jax.models.layers import ConvRelu, ExampleKeys, drop_features, pad_same
from scae_jax.settings import CountOrZero, DropoutRate, NonNegative

WINDOW = 3


class ExtendedEmConfig(EmCapsulesConfig):
    # `plain` is the paper's convolution. With `none`, the primary capsules read the input itself.
    stem_kind: Literal["plain", "residual", "none"] = "plain"
    residual: ResidualConfig = ResidualConfig()
    # A pretrained network: a folder, or NAME or NAME@REVISION on the Hugging Face hub. It replaces
    # the stem and the convolutional capsules, and sees each image once, without augmentation.
    backbone: str = ""
    # `own` scales, crops and normalises as the backbone's files say. `whole` stretches each image
    # to the crop's size instead. `fixed` stretches it to 224x224, and always normalises.
    backbone_inputs: Inputs = "own"
    # So many 3x3 convolutions follow the stem. The first of them has a stride of 2.
    extra_convolutions: CountOrZero = 0
    # Group normalisation after each convolution, in so many groups or fewer. 0 is none.
    norm_groups: CountOrZero = 0
    # The share of the channels that training hides from the primary capsules.
    dropout: DropoutRate = 0.0
    # Images of more pixels than a square of this side are averaged down to that. 0 sets no limit.
    resolution: CountOrZero = 0
    # Evens out brightness and contrast within about so many pixels, before the first layer.
    local_contrast: NonNegative = 0.0
    # Leaves a faint copy of the light and shade that `local_contrast` takes out.
    tones: bool = False
    # The width of a decoder that redraws the image from class poses (Sabour et al., 2017), or 0.
    decoder: CountOrZero = 0


class ExtendedEmCapsules(EmCapsules):
    """Pass one key per example for dropout."""

    config: ExtendedEmConfig = ExtendedEmConfig()
    backbone: nn.Module | None = None

    def setup(self) -> None:
        super().setup()
        config = self.config
        self.extra = [
            ConvRelu(config.channels, WINDOW, 1 if layer else 2, self.implementation, self.tf32)
            for layer in range(config.extra_convolutions)
        ]
        self.norms = [GroupNorm(config.norm_groups) for _ in range(1 + len(self.extra))]
        self.residual = ResidualStem(config.channels, config.residual, self.conv_options)
        self.decoder = PoseDecoder(config.decoder)

    @property
    def conv_options(self) -> tuple[Any, ...]:
        return self.config.norm_groups, self.axes, self.implementation, self.tf32

    def __call__(
        self, images: Float[Array, "B H W C"], keys: ExampleKeys | None = None
    ) -> Capsules:
        capsules = super().__call__(images, keys)
        if self.config.decoder and self.is_initializing():
            self.decode(capsules.pose, capsules.activation, images.shape[1:])
        return capsules

    def features(self, images: Array, keys: ExampleKeys | None, side: int) -> Array:
        config, images = self.config, self.backbone(images) if self.backbone else images
        x = even_contrast(shrink(images, config.resolution), config.local_contrast, config.tones)
        if config.stem_kind == "plain" or config.stem:
            x = self.norms[0](super().features(x, keys, 2 * side - 1 if self.extra else side))
        elif config.stem_kind == "residual":
            x = self.residual(x.astype(self.dtype))
        for conv, norm in zip(self.extra, self.norms[1:], strict=True):
            x = norm(conv(pad_same(x, WINDOW, conv.stride)))
        return drop_features(x.astype(jnp.float32), keys, self.config.dropout)

    def decode(
        self, pose: Float[Array, "B J n n"], shown: Float[Array, "B J"], shape: tuple[int, ...]
    ) -> Float[Array, "B h w C"]:
        """Pictures in 0..1 of the classes that `shown` marks, at the model's resolution.

        `shape` is that of one input image.
        """
        size = shrunk_size(shape[0], shape[1], self.config.resolution)
        return self.decoder(pose * shown[..., None, None], (*size, shape[2]))
