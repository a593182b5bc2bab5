"""What an SCAE needs on photographs, beyond the paper: a background, anchors and a deviation."""

import dataclasses
import math
from typing import Any, Literal

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax import ops
from scae_jax.extensions._resampling import Images, averaged
from scae_jax.models import Appearance, PartConfig, PartDecoder, PartEncoder, Parts, register_output
from scae_jax.models.layers import ExampleKeys, einsum, resampled
from scae_jax.settings import CountOrZero, NonNegative

_CELLS = 8  # Along each side of the grid from which the background is read.
_FIRST_SIGMA, SMALLEST_SIGMA = 0.3, 0.02
_SIGMA_GAIN = 3.0  # Lets it settle within a few hundred steps of Adam.
_FIRST_SCALE = -0.6  # As a pose's parameter: about a third of the image.
_FIRST_LOGIT, _PRESENCE_GAIN = 1.0, 0.05
# Outside its template a part has a logit of 0. Raising all other logits leaves it no weight there.
_OUTWEIGH = 30.0
_POSE_GAINS = np.array([0.3, 0.3, 0.03, 0.03, 0.05, 0.05], np.float32)


class PhotoPartConfig(PartConfig):
    sigma: NonNegative = 1.0  # The deviation of a pixel in the image's likelihood. 0 learns it.
    standardize: bool = False  # The encoder sees each image at mean 0 and variance 1.
    # Outside its template a part is transparent, not black, unless `alpha` is tied.
    transparent: bool = False
    # One colour for all images, as in the paper; or a smooth field for each.
    background: Literal["flat", "smooth"] = "flat"
    anchored: bool = False  # Each part starts at a place of its own, and moves gently.
    # Images of more pixels than a square of this side are averaged down to that. 0 sets no limit.
    resolution: CountOrZero = 0


class PhotoPartEncoder(PartEncoder):
    config: PhotoPartConfig

    def __call__(self, images: Images, keys: ExampleKeys | None = None) -> Parts:
        if self.config.standardize:
            images = jax.nn.standardize(images, (1, 2, 3), epsilon=1e-4)
        return super().__call__(images, keys)

    def pose_and_logit(self, outputs: Array) -> tuple[Array, Array]:
        """Anchored parts start small, upright and spread over the image, and change gently.

        Otherwise they spin, leave the image or die while the encoder is still learning to see.
        """
        pose, logit = super().pose_and_logit(outputs)
        if not self.config.anchored:
            return pose, logit
        turns = np.arange(pose.shape[1]) + 0.5
        radius, angle = 0.7 * np.sqrt(turns / len(turns)), np.pi * (3 - math.sqrt(5)) * turns
        places = np.zeros((1, len(turns), 6), np.float32)
        places[..., :2] = _FIRST_SCALE
        places[..., 4:] = np.arctanh(radius * [np.cos(angle), np.sin(angle)]).T / 5
        return pose * _POSE_GAINS[None, None] + places, logit * _PRESENCE_GAIN + _FIRST_LOGIT


class PhotoAppearance(Appearance):
    transparent: bool = flax.struct.field(pytree_node=False, default=False)
    corners: Float[Array, "B 2 2 C"] | None = None  # Of a smooth background.
    sigma: Float[Array, ""] | None = None  # The deviation of a pixel, if it is learned.

    def log_prob(self, target: Array, pose: Array, presence: Array, **options: Any) -> Array:
        return self.flat().log_prob(self.unshaded(target), pose, presence, **options)

    def render(self, image_size: tuple[int, int], pose: Array, presence: Array) -> ops.Rendering:
        drawn = self.flat().render(image_size, pose, presence)
        if self.corners is None:
            return drawn
        shade = self._shade(self.corners, image_size)
        return drawn.replace(
            mean=(drawn.mean + shade).clip(0, 1),
            mode=(drawn.mode + shade).clip(0, 1),
            warped=(drawn.warped + shade[:, None]).clip(0, 1),
        )

    def flat(self) -> Appearance:
        """What the ops take. They need no shade, since it is added to every component alike."""
        own = {field.name: getattr(self, field.name) for field in dataclasses.fields(Appearance)}
        for name in ("alpha", "background_logit") if self.transparent else ():
            own[name] = own[name] + _OUTWEIGH
        return Appearance(**own)

    def unshaded(self, images: Array) -> Array:
        if self.corners is None:
            return images
        return images - self._shade(self.corners, (images.shape[1], images.shape[2]))

    def _shade(self, corners: Array, image_size: tuple[int, int]) -> Array:
        return between_corners(corners - self.background[None, None, None], image_size)


register_output(PhotoAppearance, "scae_jax.Appearance")  # Users' files hold this name.


class PhotoPartDecoder(PartDecoder):
    config: PhotoPartConfig

    def __call__(self, features: Float[Array, "B M F"], channels: int) -> PhotoAppearance:
        look = super().__call__(features, channels)
        is_tied = self.config.alpha == "tied"
        if self.config.background == "smooth":
            # Parts start at the background's level, and can be darker or lighter by up to 1.
            logit = look.background_logit * (2 if is_tied else 1)
            look = look.replace(
                color=4 * look.color, background=2 * look.background, background_logit=logit
            )
        return PhotoAppearance(**vars(look), transparent=self.config.transparent and not is_tied)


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
