"""Takes the lighting out of an image, and leaves its edges and colours."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.models.layers import gaussian, resampled

Images = Float[Array, "B H W C"]
_FLOOR = 0.3  # Of the whole image's contrast. It keeps noise on a flat background faint.
_TINY = 1e-6


def even_contrast(images: Images, deviation: float, keeps_tones: bool = False) -> Images:
    """Subtracts each pixel's local mean, and divides by the local deviation (Jarrett et al., 2009).

    `deviation` is that of the Gaussian neighbourhood, in pixels. The differences between the
    channels' local means are put back, or a red wall would equal a blue one. `keeps_tones`
    puts back the whole local means of an image in 0..1. They are faint beside its edges, so a
    network leans on them only if it must.

    >>> even_contrast(jnp.ones((1, 8, 8, 1)), 2.0).shape
    (1, 8, 8, 1)
    """
    _, height, width, _ = images.shape
    if not deviation or min(height, width) <= deviation:  # A signal has no lighting.
        return images
    blur = gaussian(height, deviation), gaussian(width, deviation)
    smooth = resampled(images, *blur)
    detail = images - smooth
    variance = resampled(jnp.square(detail).mean(axis=-1, keepdims=True), *blur)
    floor = _FLOOR**2 * variance.mean(axis=(1, 2), keepdims=True) + _TINY
    edges = detail * jax.lax.rsqrt(variance + floor)
    if keeps_tones:
        return edges + smooth - 0.5
    return edges + smooth - smooth.mean(axis=-1, keepdims=True)
