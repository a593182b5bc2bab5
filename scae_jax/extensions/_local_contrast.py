"""Takes the lighting out of an image, and leaves its edges and colours."""

import jax
import jax.numpy as jnp

from scae_jax.extensions._resampling import Images, gaussian, resampled

_FLOOR = 0.3  # Of the whole image's contrast. It keeps noise on a flat background faint.
_TINY = 1e-6
_TONES = 4  # Gives a photograph a deviation near 1, as its edges have.


def even_contrast(images: Images, deviation: float, keeps_tones: bool = False) -> Images:
    """Subtracts each pixel's local mean, and divides by the local deviation (Jarrett et al., 2009).

    `deviation` is that of the Gaussian neighbourhood, in pixels. The differences between the
    channels' local means are put back, or a red wall would equal a blue one. `keeps_tones`
    adds the image's own channels instead, which it takes to be in 0..1.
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
        return jnp.concatenate([edges, (images - 0.5) * _TONES], axis=-1)
    return edges + smooth - smooth.mean(axis=-1, keepdims=True)
