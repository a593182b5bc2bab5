"""Turns one stored image into a model's input, on the device."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from scae_jax._settings import CountOrZero, Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation(Settings):
    canvas: CountOrZero = 0  # Centres each image on a black square of this side, or crops it to it.
    max_shift: CountOrZero = 0  # Moves it by up to so many pixels along each axis.

    def prepare(self, image: UInt8[Array, "H W C"], key: Array | None) -> Float[Array, "h w C"]:
        """The input for `image`; without a key, centred and unchanged."""
        shift = jnp.zeros(2, jnp.int32)
        if key is not None and self.max_shift:
            shift = jax.random.randint(key, (2,), -self.max_shift, self.max_shift + 1)
        return self.place(image.astype(jnp.float32) / 255, shift)

    def place(self, image: Float[Array, "H W C"], shift: Array) -> Float[Array, "h w C"]:
        if not self.canvas and not self.max_shift:
            return image
        sizes = [self.canvas or extent for extent in image.shape[:2]]
        padding, starts = [], []
        for axis, size in enumerate(sizes):
            margin = max(0, size - image.shape[axis]) + self.max_shift
            padding.append((margin, margin))
            starts.append(margin + (image.shape[axis] - size) // 2 - shift[axis])
        padded = jnp.pad(image, [*padding, (0, 0)])
        return jax.lax.dynamic_slice(padded, [*starts, 0], [*sizes, image.shape[2]])
