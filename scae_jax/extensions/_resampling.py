"""Changes the size of images, by products with constant matrices."""

import math

import numpy as np
from jaxtyping import Array, Float
from PIL import Image

from scae_jax.models.layers import resampled

Images = Float[Array, "B H W C"]


def shrunk_size(height: int, width: int, side: int) -> tuple[int, int]:
    """The same shape, with at most side x side pixels. A side of 0 sets no limit."""
    if not side or height * width <= side**2:
        return height, width
    thin = max(1, round(side * math.sqrt(min(height, width) / max(height, width))))
    long = side**2 // thin
    return (thin, long) if height <= width else (long, thin)


def shrink(images: Images, side: int) -> Images:
    size = shrunk_size(images.shape[1], images.shape[2], side)
    return images if size == images.shape[1:3] else averaged(images, *size)


def averaged(images: Images, height: int, width: int) -> Images:
    return resampled(images, shares(height, images.shape[1]), shares(width, images.shape[2]))


def shares(new: int, old: int) -> np.ndarray:
    """The matrix that averages so many pixels down to fewer."""
    edges = np.linspace(0, old, new + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(old), 0, 1), axis=0) * new / old


def scaling(new: int, old: int, resample: int | None) -> np.ndarray:
    """The matrix of one of Pillow's filters, by default bicubic. ONNX lacks `jax.image.resize`."""
    return np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), resample))
