"""The convolutional baseline of the matrix capsules paper."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax.models._local_contrast import even_contrast
from scae_jax.models.layers import ConvRelu, ExampleKeys, dense, drop_features, pad_same
from scae_jax.settings import Count, DropoutRate, NonNegative, Settings


class CnnConfig(Settings):
    # There is one 5x5 convolution and one pooling for each width.
    channels: tuple[Count, ...] = (32, 64)
    hidden: Count = 1024  # The width of the dense layer.
    # The share of that layer's units that training drops.
    dropout: DropoutRate = 0.5
    # Evens out brightness and contrast within about so many pixels first, which is our extension.
    local_contrast: NonNegative = 0.0


class Cnn(nn.Module):
    """Returns logits. Pass one key per example for dropout."""

    classes: int
    config: CnnConfig = CnnConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of the convolutions.
    tf32: bool = False  # Lets accelerators round inside float32 convolutions.

    @nn.compact
    def __call__(
        self, x: Float[Array, "B H W C"], keys: ExampleKeys | None = None
    ) -> Float[Array, "B classes"]:
        x = even_contrast(x, self.config.local_contrast).astype(self.dtype)
        for layer, channels in enumerate(self.config.channels):
            conv = ConvRelu(channels, 5, 1, self.implementation, self.tf32, name=f"conv_{layer}")
            x = _max_pool(conv(pad_same(x, 5, 1)))
        flat = x.reshape(x.shape[0], -1).astype(jnp.float32)
        x = nn.relu(dense(flat, self.config.hidden, "hidden"))
        return dense(drop_features(x, keys, self.config.dropout), self.classes, "output")


def _max_pool(x: Array) -> Array:
    """2x2, of values that are not negative. `nn.max_pool` has a slow gradient on CPUs."""
    x = jnp.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)])
    for axis in 1, 2:
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        x = jnp.maximum(*jnp.unstack(pairs, axis=axis + 1))
    return x
