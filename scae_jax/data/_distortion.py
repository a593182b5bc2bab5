"""Random changes to an image that should leave its class as it is."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float

from scae_jax.settings import Fraction, NonNegative, Settings

_KNOTS = 6  # Of the elastic field, along each axis.
_THINNING = 0.6  # A full erosion would erase fine strokes.

Image = Float[Array, "H W C"]


class Distortion(Settings):
    """Each field is the largest change, either way."""

    rotation: NonNegative = 0.0  # The most degrees of rotation, either way.
    scale: NonNegative = 0.0  # The logarithm of the largest change in size.
    aspect: NonNegative = 0.0  # The logarithm of the largest change in width alone.
    shear: NonNegative = 0.0  # The steepest slant.
    shift: NonNegative = 0.0  # The most pixels of movement.
    elastic: NonNegative = 0.0  # The deviation of a smooth displacement, in pixels.
    thickness: Fraction = 0.0  # The most that light strokes thicken or thin, in pixels.
    margins: Fraction = 0.0  # Paints over up to this share of the way from each side to the middle.
    blur: NonNegative = 0.0  # The largest deviation of a Gaussian blur, in pixels.
    # From 0 to 1, how far the channels mix, and contrast and brightness change.
    color: Fraction = 0.0
    invert: Fraction = 0.0  # The chance of a negative.
    mirror: Fraction = 0.0  # The chance of swapping left and right.
    stereo: bool = False  # The channels are two cameras, which a mirror swaps too.

    def apply(self, image: Image, key: Array) -> Image:
        """Takes and gives values in 0..1."""
        field_key, mix_key, key = jax.random.split(key, 3)
        draws = jax.random.uniform(key, (15,), minval=-1, maxval=1)
        image = self._thicken(image, draws[0]) if self.thickness else image
        image = self._cover_margins(image, draws[1:3]) if self.margins else image
        image = self._blur(image, draws[14]) if self.blur else image
        image = self._warp(image, draws[3:10], field_key)
        return self._recolor(image, draws[10:14], mix_key)

    def _thicken(self, image: Image, draw: Array) -> Image:
        edged = jnp.pad(image, [(1, 1), (1, 1), (0, 0)], mode="edge")
        near = jnp.stack(
            [image, edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]]
        )
        change = jnp.where(draw > 0, near.max(0) - image, _THINNING * (near.min(0) - image))
        changed = image + self.thickness * jnp.abs(draw) * change
        return changed * image.max() / jnp.maximum(changed.max(), 1e-6)

    def _cover_margins(self, image: Image, draws: Array) -> Image:
        x = from_centre(image)[1] / (image.shape[1] / 2)
        left, right = 1 - self.margins * jnp.abs(draws)
        paint = jnp.concatenate([image[0], image[-1]]).mean(axis=0)
        return jnp.where(((x < -left) | (x > right))[..., None], paint[None, None], image)

    def _blur(self, image: Image, draw: Array) -> Image:
        for _ in range(2):  # Down the columns, then along the rows.
            line = jnp.arange(len(image))
            distance = (line[:, None] - line[None]) / (self.blur * jnp.abs(draw) + 0.01)
            weights = jax.nn.softmax(-0.5 * distance**2)
            image = jnp.einsum("ab,bwc->wac", weights, image, precision=jax.lax.Precision.HIGHEST)
        return image

    def _warp(self, image: Image, draws: Array, key: Array) -> Image:
        turn, grow, widen, slant, down, across, flip = draws
        y, x = from_centre(image)
        y, x = y - down * self.shift, x - across * self.shift
        is_mirrored = jnp.abs(flip) < self.mirror
        image = jnp.where(is_mirrored, image[..., ::-1], image) if self.stereo else image
        x = jnp.where(is_mirrored, -x, x) + slant * self.shear * y
        angle, zoom = turn * jnp.radians(self.rotation), jnp.exp(grow * self.scale)
        rows = (x * jnp.sin(angle) + y * jnp.cos(angle)) * zoom
        columns = (x * jnp.cos(angle) - y * jnp.sin(angle)) * zoom * jnp.exp(widen * self.aspect)
        source = jnp.stack([rows, columns]) + (jnp.array(image.shape[:2])[:, None, None] - 1) / 2
        if self.elastic:
            knots = self.elastic * jax.random.normal(key, (2, _KNOTS, _KNOTS))
            source += jax.image.resize(knots, source.shape, "cubic")
        return sample(image, source)

    def _recolor(self, image: Image, draws: Array, key: Array) -> Image:
        starker, lighter, greyer, flip = draws
        if self.color:
            channels = image.shape[2]
            shares = jax.nn.softmax(2 * greyer * jax.random.normal(key, (channels, channels)), 0)
            # A product of matrices, or XLA would warp the image again for each channel.
            mixed = jnp.matmul(image, shares, precision=jax.lax.Precision.HIGHEST)
            image += self.color * (mixed - image)
            image += self.color * (starker * (image - image.mean()) / 2 + lighter / 5)
        return jnp.where(jnp.abs(flip) < self.invert, 1 - image, image).clip(0, 1)


def sample(image: Image, source: Float[Array, "2 h w"]) -> Float[Array, "h w C"]:
    """Bilinearly, at the given rows and columns. The image's edges go on for ever."""
    return jax.vmap(
        lambda plane: map_coordinates(plane, list(source), order=1, mode="nearest"), 2, 2
    )(image)


def from_centre(image: Image) -> tuple[Array, Array]:
    """Each pixel's row and column, counted from the middle."""
    height, width, _ = image.shape
    y, x = jnp.indices((height, width), jnp.float32)
    return y - (height - 1) / 2, x - (width - 1) / 2
