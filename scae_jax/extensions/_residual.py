"""The layers of a residual stem, for signals, patches of bands and large images."""

import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.extensions._resampling import averaged
from scae_jax.models.layers import ConvRelu, einsum, pad_same
from scae_jax.settings import Count, CountOrZero, Settings

Grid = Float[Array, "B H W C"]
_LONGEST_FRAME, _FAINTEST_POWER = 256, 1e-3


class ResidualConfig(Settings):
    blocks: CountOrZero = 1  # Of two convolutions each, at every size of the grid.
    grid: Count = 8  # The grid is halved until neither side is longer than this.
    # The width doubles as the grid halves, from at least this up to `channels`.
    narrowest: Count = 32
    spectrum: bool = False  # Adds a layer that reads a signal's short-time spectrum.


class GroupNorm(nn.Module):
    """Of each image by itself, for any number of channels. With 0 groups it does nothing."""

    groups: int

    @nn.compact
    def __call__(self, x: Grid) -> Grid:
        if not self.groups:
            return x
        norm = nn.GroupNorm(math.gcd(self.groups, x.shape[-1]), dtype=x.dtype)
        nn.share_scope(self, norm)
        return norm(x)


class NormedConv(nn.Module):
    """A SAME convolution, its ReLU and a group norm. With one axis, its window is a row."""

    features: int
    window: int
    stride: int
    groups: int
    axes: int
    implementation: str | None
    tf32: bool

    @nn.compact
    def __call__(self, x: Grid) -> Grid:
        window, stride = self.window, self.stride
        if self.axes == 1:  # The kernels take squares, so each window becomes one position.
            padded, length = pad_same(x, window, stride, axes=1), x.shape[2]
            x = jnp.concatenate([padded[:, :, n : n + length : stride] for n in range(window)], -1)
            window, stride = 1, 1
        conv = ConvRelu(self.features, window, stride, self.implementation, self.tf32, name="conv")
        x = conv(pad_same(x, window, stride))
        is_point = x.shape[1:3] == (1, 1)  # Its groups would be too small to keep anything.
        return GroupNorm(min(self.groups, 1) if is_point else self.groups, name="norm")(x)


class ResidualStem(nn.Module):
    """Its depth follows the size of its input, so that any ends in about the same grid."""

    channels: int
    config: ResidualConfig
    options: tuple[Any, ...]  # The last fields of `NormedConv`, from `groups` on.

    @nn.compact
    def __call__(self, x: Grid) -> Grid:
        config, is_row, signals = self.config, self.options[1] == 1, x
        halvings = max(0, math.ceil(math.log2(max(x.shape[1:3]) / config.grid)))
        at_once = min(halvings, 2 if halvings > 3 else 1)
        stride, sizes = 2**at_once, halvings - at_once + 1
        # A signal's first window must span slow waves. A small patch's only mixes its bands.
        window = (8 if is_row else 2) * stride - 1
        for size in range(sizes):
            width = max(self.channels >> (sizes - 1 - size), min(config.narrowest, self.channels))
            x = NormedConv(width, window, stride, *self.options, name=f"down_{size}")(x)
            window, stride = 5 if is_row else 3, 2
            for block in range(config.blocks):
                x = _Block(window, self.options, name=f"block_{size}_{block}")(x)
        if config.spectrum and is_row:
            powers = averaged(_log_spectra(signals), 1, x.shape[2])
            x += NormedConv(width, 1, 1, *self.options, name="spectrum")(powers)
        return x


def _log_spectra(signals: Grid) -> Grid:
    """Of half-overlapping Hann windows, by a product of matrices, which ONNX can hold too."""
    batch, _, length, _ = signals.shape
    size = min(_LONGEST_FRAME, max(1, length // 4))
    times = np.arange(size)
    frames = signals[:, 0, np.arange(0, length - size + 1, -(-size // 2))[:, None] + times]
    waves = np.fft.rfft(np.diag(np.sin(np.pi * (times + 0.5) / size) ** 2), norm="ortho")
    parts = (einsum("tf,bntc->bnfc", jnp.asarray(x), frames) for x in (waves.real, waves.imag))
    logarithms = jnp.log(sum(map(jnp.square, parts)) + _FAINTEST_POWER)
    return (logarithms.reshape(batch, 1, frames.shape[1], -1) + 4) / 2  # Near 0, for most signals.


class _Block(nn.Module):
    window: int
    options: tuple[Any, ...]

    @nn.compact
    def __call__(self, x: Grid) -> Grid:
        first, second = (
            NormedConv(x.shape[-1], self.window, 1, *self.options, name=name)
            for name in ("first", "second")
        )
        return (x + second(first(x))) * math.sqrt(0.5)
