"""Paper and ink. Images are NumPy or JAX arrays of [N, H, W, C] in 0..255."""

from typing import Any

import numpy as np

from scae_jax import geometry

_FULL = 245  # A clean drawing's strokes get at least this light.
_FAINTEST = 6  # On a grainy paper, less than this above the grain is no ink.
_GRAIN = 3.0  # Of the border's median distance from the paper.


def border(images: Any) -> Any:
    """The outermost pixels of [..., H, W, C], as [..., pixels, C]."""
    sides = images[..., 0, :, :], images[..., -1, :, :], images[..., 0, :], images[..., -1, :]
    return images.__array_namespace__().concatenate(sides, axis=-2)


def is_dark_on_light(images: np.ndarray) -> np.ndarray:
    """Whether each has a plain, light border around something darker."""
    grey = images.mean(axis=-1, keepdims=True, dtype=np.float32) / 255
    low, paper, high = np.quantile(border(grey), [0.35, 0.6, 0.85], axis=(1, 2))
    is_plain = (paper > 0.6) & (high - low < 0.1)
    darker, lighter = paper - grey.min(axis=(1, 2, 3)), grey.max(axis=(1, 2, 3)) - paper
    return np.asarray(is_plain & (darker > lighter))


def is_clean(images: Any) -> Any:
    """[N, 1, 1, 1]: whether each is white ink on black already."""
    darkest = images.min(axis=-1, keepdims=True)
    tint = (images.max(axis=-1, keepdims=True) - darkest).max(axis=(1, 2, 3))
    on_black = (abs(border(darkest)) < 0.5).mean(axis=(1, 2)) >= 0.75
    return ((tint < 0.5) & on_black & (images.max(axis=(1, 2, 3)) >= _FULL))[:, None, None, None]


def white_on_black(images: Any) -> Any:
    """[N, H, W, 1]: ink of any colour on any paper, redrawn. Clean images stay as they are."""
    xp = images.__array_namespace__()
    images = xp.where(is_clean(255 - images), 255 - images, images)
    stays = is_clean(images)
    if xp is np and stays.all():
        return images[..., :1].clip(0, 255)
    values = images.astype(np.float32)
    distance = xp.sqrt(xp.square(values - _paper(values)).mean(axis=-1, keepdims=True) + 1e-12)
    grain = _GRAIN * _quantile(border(distance), 0.5)[:, None]
    ink = xp.maximum(distance - grain, 0)
    strongest = ink.max(axis=(1, 2, 3), keepdims=True)
    has_ink = strongest > xp.minimum(4 * grain, _FAINTEST) + 0.5
    return xp.where(
        stays, values[..., :1].clip(0, 255), ink * has_ink * 255 / xp.maximum(strongest, 0.5)
    )


def _paper(images: Any) -> Any:
    """A plane through the border, for uneven light. Ink that crosses the border is left out."""
    xp, colors = images.__array_namespace__(), border(images)
    y, x = np.indices(images.shape[1:3], np.float32)[:, None, :, :, None]
    paper = _quantile(colors, 0.5)[:, None] + xp.zeros_like(images)
    for _ in range(3):
        errors = xp.abs(colors - border(paper)).max(axis=-1, keepdims=True)
        weights = (errors <= _quantile(errors, 0.7) + 1e-2).astype(np.float32)

        def mean(x: Any, weights: Any = weights) -> Any:
            return ((weights * border(x)).sum(axis=1) / weights.sum(axis=1))[:, None, None]

        paper = geometry.fit_plane(images, y, x, mean, 1e-6)
    return paper


def _quantile(x: Any, share: float) -> Any:
    """Along the second axis, which stays."""
    rank = round(share * (x.shape[1] - 1))
    return x.__array_namespace__().sort(x, axis=1)[:, rank : rank + 1]
