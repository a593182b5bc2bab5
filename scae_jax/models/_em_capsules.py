"""The classifier of "Matrix Capsules with EM Routing" (Hinton, Sabour and Frosst, 2018)."""

import itertools
from typing import Annotated

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax import ops
from scae_jax.models._capsule_layers import (
    Capsules,
    ClassCapsules,
    ConvCapsules,
    PrimaryCapsules,
    RoutingConfig,
)
from scae_jax.models.layers import ConvRelu, ExampleKeys, pad_same, pad_to_at_least
from scae_jax.settings import Between, Count, Layers, OwnCode, Settings

WINDOW = 3


class EmCapsulesConfig(Settings):
    """The default sizes are those of the paper's full model."""

    channels: Count = 32  # The width of the stem, which is the paper's A.
    primary_types: Count = 32  # The types of primary capsules: B.
    # The types in each layer of convolutional capsules: C and D, or any number, or none.
    conv_types: Layers = (32, 32)
    # The strides of those layers. Any further ones have a stride of 1.
    conv_strides: tuple[Count, ...] = (2, 1)
    # The side of a pose matrix. Sizes other than 4 run in plain JAX, which is slower.
    pose_size: Annotated[int, Between(2)] = 4
    stem: OwnCode = None  # A Flax module of your own, in place of the first convolution.
    coordinate_addition: bool = True  # Adds each child's position to its votes for classes.
    routing: RoutingConfig = RoutingConfig()


class EmCapsules(nn.Module):
    """Takes images of any size, best standardised, and returns one capsule per class."""

    classes: int
    config: EmCapsulesConfig = EmCapsulesConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of the first convolution.
    tf32: bool = False  # Lets accelerators round inside float32 convolutions.
    starts_off: bool = True  # As in `ClassCapsules`.
    axes: int = 2  # 1 for signals of [B, 1, length, C], whose capsules have windows of one row.

    def setup(self) -> None:
        config, implementation = self.config, self.implementation
        if config.stem:
            fields = {"channels": config.channels, "dtype": self.dtype, "config": config}
            self.conv = config.stem.build(name=None, **fields)
        else:
            self.conv = ConvRelu(config.channels, 5, 2, implementation, self.tf32)
        self.primary = PrimaryCapsules(config.primary_types, implementation, config.pose_size)
        strides = itertools.chain(config.conv_strides, itertools.repeat(1))
        window = (1, WINDOW) if self.axes == 1 else WINDOW
        self.hidden = [
            ConvCapsules(types, window, stride, config.routing, implementation)
            for types, stride in zip(config.conv_types, strides, strict=False)
        ]
        self.output = ClassCapsules(
            self.classes,
            config.coordinate_addition,
            config.routing,
            implementation,
            self.starts_off,
        )

    def __call__(
        self, images: Float[Array, "B H W C"], keys: ExampleKeys | None = None
    ) -> Capsules:
        """`keys` has one for each example, if a subclass's `features` are to be noisy."""
        return self.output(self._last_hidden(images, keys))

    def explain(self, images: Array) -> tuple[Array, Array, ops.RoutingHistory]:
        """`ClassCapsules.explain` for these images."""
        return self.output.explain(self._last_hidden(images))

    def features(self, images: Array, keys: ExampleKeys | None, side: int) -> Array:
        """What the primary capsules read. A grid of less than `side` a side would be padded."""
        if not self.config.stem:
            images = pad_same(self.padded(images, 2 * (side - 1) + 1), 5, 2)
        return jnp.asarray(self.conv(images.astype(self.dtype)))

    def padded(self, grid: Array, side: int) -> Array:
        """The table of layers reports what this adds."""
        return pad_to_at_least(grid, side, self.axes)

    def _last_hidden(self, images: Array, keys: ExampleKeys | None = None) -> Capsules:
        side = 1  # Of the grid of primary capsules that leaves one position in the last layer.
        for layer in reversed(self.hidden):
            side = (side - 1) * layer.stride + WINDOW
        features = self.features(images, keys, side).astype(jnp.float32)
        capsules = self.primary(self.padded(features, side))
        for layer in self.hidden:
            capsules = layer(capsules)
        return capsules
