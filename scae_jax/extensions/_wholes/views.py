"""Views of a foreground: its frame, turned and perhaps mirrored, and sampled on a canvas."""

import math
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax import geometry
from scae_jax.extensions._resampling import shrunk_size
from scae_jax.extensions._wholes.figure import Figure, Habits, Plane, blurred, centres, windows
from scae_jax.extensions._wholes.measures import Measures

Size = tuple[int, int]
Views = Float[Array, "V 2 3"]


class Canvas(flax.struct.PyTreeNode):
    drawing: Plane  # The ink.
    distance: Plane  # From the background's colour.
    picture: Float[Array, "B D h w"]  # The image's colours.
    attention: Plane  # 0 outside the image, and little where clutter is usual.


def all_views(angles: int, mirrors: bool) -> np.ndarray:
    """[V, 2, 3]: so many even turns from 0, and then any mirror images of those."""
    angle = 2 * np.pi * np.arange(angles) / angles
    cosine, sine = np.cos(angle), np.sin(angle)
    turns = np.stack([cosine, sine, 0 * sine, -sine, cosine, 0 * sine], 1).reshape(-1, 2, 3)
    return np.concatenate([turns, turns * [-1, 1, 1]][: 1 + mirrors], dtype=np.float32)


def changes(views: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which of them are turned, and which mirrored."""
    return views[:, 1, 1] < 1, np.linalg.det(views[..., :2]) < 0


def canvas_size(image_size: tuple[int, ...], side: int) -> Size:
    height, width = image_size
    zoom = math.ceil(side / math.sqrt(height * width))
    return shrunk_size(height * zoom, width * zoom, side)


def look(figure: Figure, views: Views, habits: Habits, size: Size, measures: Measures) -> Canvas:
    """B x V canvases, of which each figure's lie together."""
    frames = geometry.compose(figure.frame[:, None], views[None])
    layers, inside = _sampled(figure.layers, frames, size)
    picture = layers[:, 2:] / jnp.maximum(inside, 1e-3)[:, None]
    is_inside = blurred(inside, measures.margin[0]) > measures.margin[1]
    attention = is_inside * windows(habits, size, measures)[1]
    return Canvas(layers[:, 0], layers[:, 1], picture, attention)


def _sampled(x: Array, frames: Float[Array, "B V 2 3"], size: Size) -> tuple[Array, Plane]:
    """Bilinearly in B x V frames, and with how much of each pixel lay inside its image."""
    batch, depth, height, width = x.shape
    across, down = (line.reshape(1, 1, -1) for line in np.meshgrid(*map(centres, size[::-1])))

    def placed(axis: int, extent: int) -> tuple[Array, Array]:
        """The first of the two pixels that are mixed, counted from -1; and their weights."""
        a, b, shift = (frames[..., axis, n, None] for n in range(3))
        place = ((a * across + b * down + shift + 1) * extent / 2 + 0.5).reshape(batch, -1)
        first = jnp.floor(place).clip(0, extent)
        weights = [jax.nn.relu(1 - abs(place - first - n)) for n in (0, 1)]
        return first.astype(int), jnp.stack(weights, axis=-1)

    (row, by_row), (column, by_column) = placed(1, height), placed(0, width)
    # Each place holds its four pixels, since a lookup costs more than what it fetches.
    padded = jnp.pad(jnp.hstack([x, jnp.ones_like(x[:, :1])]), [(0, 0), (0, 0), (1, 1), (1, 1)])
    fours = [padded[:, :, m : m + height + 1, n : n + width + 1] for m in (0, 1) for n in (0, 1)]
    table = jnp.hstack(fours).reshape(batch, 4 * (depth + 1), -1).swapaxes(1, 2)
    found = jnp.take_along_axis(table, (row * (width + 1) + column)[..., None], 1, mode="clip")
    found = found.reshape(batch, -1, 2, 2, depth + 1)
    corners = np.ndindex(2, 2)
    terms = (by_row[..., m, None] * by_column[..., n, None] * found[:, :, m, n] for m, n in corners)
    mixed = jnp.asarray(sum(terms)).reshape(-1, *size, depth + 1).transpose(0, 3, 1, 2)
    return mixed[:, :-1], mixed[:, -1]
