"""A stand-in for affNIST, which turns, slants, stretches and moves digits on a 40x40 canvas."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from scae_jax.data._distortion import Image, from_centre, sample

_ROTATION, _SHEAR, _STRETCH = 20.0, 0.2, 0.2


def random_affine(image: Image, key: Array) -> Image:
    """Takes an image on black. It may go anywhere that keeps all its ink on the canvas."""
    draws = jax.random.uniform(key, (6,))
    turn, slant, taller, wider = 2 * draws[:4] - 1
    cos, sin = jnp.cos(turn * jnp.radians(_ROTATION)), jnp.sin(turn * jnp.radians(_ROTATION))
    shear, height, width = slant * _SHEAR, 1 + taller * _STRETCH, 1 + wider * _STRETCH

    y, x = from_centre(image)
    upright = y * height, (x + shear * y) * width
    moved = jnp.stack([cos * upright[0] + sin * upright[1], cos * upright[1] - sin * upright[0]])
    ink, half = image.max(axis=2)[None] > 0, (jnp.array(image.shape[:2]) - 1) / 2
    least = -half - moved.min(axis=(1, 2), where=ink, initial=0)
    most = half - moved.max(axis=(1, 2), where=ink, initial=0)
    down, across = least + draws[4:] * (most - least)

    y, x = y - down, x - across
    rows = (cos * y - sin * x) / height
    columns = (sin * y + cos * x) / width - shear * rows
    return sample(image, jnp.stack([rows, columns]) + half[:, None, None])
