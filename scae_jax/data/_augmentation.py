"""Turns one stored image into a model's input, on the device."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from scae_jax.data._distortion import Distortion
from scae_jax.settings import CountOrZero, Fraction, NonNegative, Settings

_ERASED_SPAN = 0.7  # The middle share of each axis, in which an erased box has its centre.


class Augmentation(Settings):
    # Each image is centred on a black square of this side, or cropped to it. 0 leaves it.
    canvas: CountOrZero = 0
    max_shift: CountOrZero = 0  # Each image is moved by up to so many pixels along each axis.

    def prepare(self, image: Shaped[Array, "H W C"], key: Array | None) -> Float[Array, "h w C"]:
        """The input for an image in 0..255; without a key, centred and not distorted."""
        shift = jnp.zeros(2, jnp.int32)
        if key is not None and self.max_shift:
            shift = jax.random.randint(key, (2,), -self.max_shift, self.max_shift + 1)
        return self.view(image, shift)

    def view(self, image: Shaped[Array, "H W C"], shift: Array) -> Float[Array, "h w C"]:
        """The input for an image moved (down, right) by `shift`."""
        image = self._normalise(image.astype(jnp.float32) / 255)
        if not self.canvas and not self.max_shift:
            return image
        sizes = [self.canvas or extent for extent in image.shape[:2]]
        padding, starts = [], []
        for axis, size in enumerate(sizes):
            centred = (image.shape[axis] - size) // 2
            margin = max(0, self.max_shift - centred)
            padding.append((margin, margin))
            starts.append(margin + centred - shift[axis])
        padded = jnp.pad(image, [*padding, (0, 0)])
        return jax.lax.dynamic_slice(padded, [*starts, 0], [*sizes, image.shape[2]])

    def _normalise(self, image: Array) -> Array:
        return image


class PhotoAugmentation(Augmentation):
    """For classifiers, whose inputs need not stay in 0..1."""

    standardize: bool = False  # Gives each whole image mean 0 and variance 1, before it is cropped.
    standardize_crop: bool = False  # Gives each crop mean 0 and variance 1.
    # Training adds up to this much to an image, either way, after standardising.
    brightness: NonNegative = 0.0
    # Training scales the differences from an image's mean by up to this share.
    contrast: Fraction = 0.0
    # The logarithm of the largest power, either way, to which training raises values in 0..1.
    gamma: NonNegative = 0.0
    # Training sets a box to 0 after standardising. Its sides are up to this share of the image's.
    erase: Fraction = 0.0
    # Training moves each example sideways by up to this share of its width. Its ends are mirrors.
    slide: Fraction = 0.0
    turns: bool = False  # Training mirrors each example at random, and turns it by right angles.
    noise: NonNegative = 0.0  # The deviation of the noise that training adds last.
    # The share of training examples that are only shifted. What the rest lose, such as colour or
    # size, can then still be learned, if nothing else tells the classes apart.
    spared: Fraction = 0.0
    # Spared examples are not shifted either, so that place can be learned too.
    spared_stay: bool = False
    distortion: Distortion = Distortion()  # Of each training image, before all of the above.

    def prepare(self, image: Shaped[Array, "H W C"], key: Array | None) -> Float[Array, "h w C"]:
        if key is None:
            return super().prepare(image, None)
        changed = self._changed(image, key)
        if not self.spared:
            return changed
        is_spared = jax.random.bernoulli(jax.random.fold_in(key, 8), self.spared)
        kept = super().prepare(image, None if self.spared_stay else key)
        return jnp.where(is_spared, kept, changed)

    def _changed(self, image: Array, key: Array) -> Array:
        if self.distortion != Distortion():
            image = 255 * self.distortion.apply(image / 255, jax.random.fold_in(key, 2))
        if self.gamma:
            draw = jax.random.uniform(jax.random.fold_in(key, 4), minval=-1, maxval=1)
            image = 255 * jnp.maximum(image / 255, 0) ** jnp.exp(self.gamma * draw)
        if self.slide:
            image = _slid(image, self.slide, jax.random.fold_in(key, 5))
        if self.turns:
            image = _turned(image, jax.random.fold_in(key, 6))
        shift_key, light_key = jax.random.split(key)
        view = super().prepare(image, shift_key)
        if self.erase:
            view = _erased(view, self.erase, jax.random.fold_in(key, 3))
        lighter, starker = jax.random.uniform(light_key, (2,), minval=-1, maxval=1)
        view = view + (view - view.mean()) * starker * self.contrast + lighter * self.brightness
        if self.noise:
            view += self.noise * jax.random.normal(jax.random.fold_in(key, 7), view.shape)
        return view

    def view(self, image: Shaped[Array, "H W C"], shift: Array) -> Float[Array, "h w C"]:
        crop = super().view(image, shift)
        return _standardised(crop) if self.standardize_crop else crop

    def _normalise(self, image: Array) -> Array:
        return _standardised(image) if self.standardize else image


def _slid(image: Array, share: float, key: Array) -> Array:
    most = int(share * image.shape[1])
    padded = jnp.pad(image, [(0, 0), (most, most), (0, 0)], mode="reflect")
    start = jax.random.randint(key, (), 0, 2 * most + 1)
    return jax.lax.dynamic_slice_in_dim(padded, start, image.shape[1], axis=1)


def _turned(image: Array, key: Array) -> Array:
    height, width, channels = image.shape
    order = np.arange(height * width).reshape(height, width)
    turns = [np.rot90(order, n) for n in range(0, 4, 1 if height == width else 2)]
    orders = jnp.array([x for turned in turns for x in (turned, turned[::-1])])
    return image.reshape(-1, channels)[orders[jax.random.randint(key, (), 0, len(orders))]]


def _erased(image: Array, largest_side: float, key: Array) -> Array:
    place, side = jax.random.uniform(key, (4,)).reshape(2, 2, 1, 1)
    centre = 0.5 + _ERASED_SPAN * (place - 0.5)
    pixels = (jnp.indices(image.shape[:2]) + 0.5) / jnp.array(image.shape[:2])[:, None, None]
    is_inside = (jnp.abs(pixels - centre) < largest_side * side / 2).all(axis=0)
    return jnp.where(is_inside[..., None], 0, image)


def _standardised(image: Array) -> Array:
    centred = image - image.mean()
    return centred * jax.lax.rsqrt(jnp.square(centred).mean() + 1e-6)
