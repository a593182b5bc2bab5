"""What an SCAE needs on photographs, beyond the paper: a background, anchors and a deviation."""

import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.models._layers import einsum
from scae_jax.models._resampling import Images, averaged, resampled

_CELLS = 8  # Along each side of the grid from which the background is read.
_FIRST_SIGMA, SMALLEST_SIGMA = 0.3, 0.02
_SIGMA_GAIN = 3.0  # Lets it settle within a few hundred steps of Adam.
_FIRST_SCALE = -0.6  # As a pose's parameter: about a third of the image.
_FIRST_LOGIT, _PRESENCE_GAIN = 1.0, 0.05
_POSE_GAINS = np.array([0.3, 0.3, 0.03, 0.03, 0.05, 0.05], np.float32)


def between_corners(corners: Float[Array, "B 2 2 C"], size: tuple[int, int]) -> Images:
    down, across = (np.linspace([1, 0], [0, 1], extent) for extent in size)
    return resampled(corners, down, across)


class Backdrop(nn.Module):
    """The colours at an image's four corners, each a learned weighted mean of its regions.

    The background runs evenly between them, so it can follow light and tint but draw no shape.
    """

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "B 2 2 C"]:
        line = np.square(np.linspace([0, 1], [1, 0], _CELLS).T)
        distances = (line[:, None, :, None] + line[None, :, None, :]).reshape(2, 2, -1)
        logits = self.param("logits", lambda _: jnp.asarray(-20 * distances, jnp.float32))
        cells = averaged(images, _CELLS, _CELLS).reshape(images.shape[0], _CELLS**2, -1)
        return einsum("yxp,bpc->byxc", nn.softmax(logits), cells)


class PixelNoise(nn.Module):
    """A learned deviation. It starts wide, so that parts feel strokes that they do not yet fit."""

    @nn.compact
    def __call__(self) -> Float[Array, ""]:
        change = self.param("change", nn.initializers.zeros, ())
        return SMALLEST_SIGMA + _FIRST_SIGMA * jnp.exp(_SIGMA_GAIN * change)


def anchored(pose: Float[Array, "B M 6"], logit: Float[Array, "B M"]) -> tuple[Array, Array]:
    """Makes parts start small, upright and spread over the image, and change gently.

    Otherwise they spin, leave the image or die while the encoder is still learning to see.
    """
    turns = np.arange(pose.shape[1]) + 0.5
    radius, angle = 0.7 * np.sqrt(turns / len(turns)), np.pi * (3 - math.sqrt(5)) * turns
    places = np.zeros((1, len(turns), 6), np.float32)
    places[..., :2] = _FIRST_SCALE
    places[..., 4:] = np.arctanh(radius * [np.cos(angle), np.sin(angle)]).T / 5
    return pose * _POSE_GAINS[None, None] + places, logit * _PRESENCE_GAIN + _FIRST_LOGIT
