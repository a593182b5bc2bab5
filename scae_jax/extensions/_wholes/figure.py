"""Separates the figure in an image from its ground, and brings it to the middle of a canvas.

The ground is a plane of colour. The figure is what departs from that plane along one direction in
colour space, to one side: the ink. `fit_habits` learns from the data where to look and which side
that usually is. Everything else is solved for each image.
"""

import math

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.extensions._resampling import (
    Images,
    averaged,
    gaussian,
    resampled,
    shrink,
    shrunk_size,
)
from scae_jax.extensions._wholes.algebra import dot, main_axis, solve

Plane = Float[Array, "B H W"]
Planes = Float[Array, "B D H W"]

_TINY = 1e-6
_COLOURS, _CELLS = 3, 8
_NARROWEST, _CLUTTERED = (
    2.5,
    0.44,
)  # The window's exponent, where the rim has this much of the edges.
_USUAL_SIZE, _SMALLEST_SIZE = 0.5, 0.06  # Of a figure, as a deviation in half sides.
_SHARPENING, SURROUND = 0.7, 2.5


class Habits(flax.struct.PyTreeNode):
    """What the images of a data set have in common."""

    palette: Float[Array, "C D"]  # The directions in which colours vary most.
    narrowness: Float[Array, " 2"]  # Of the window in which to look, down and across.
    side: Float[Array, " cues"]  # Its product with an image's cues is positive on the ink's side.

    @classmethod
    def neutral(cls, channels: int) -> "Habits":
        palette = jnp.eye(channels, min(channels, _COLOURS))
        return cls(palette, jnp.zeros(2), jnp.eye(1, 3 + _CELLS**2)[0])


class Figure(flax.struct.PyTreeNode):
    frame: Float[Array, "B 2 3"]  # From the canvas to the image, each spanning -1..1.
    size: Float[Array, " B"]  # Its deviation from its middle, in half sides of the image.
    colour: Float[Array, "B D"]  # Along the palette.
    ink: Plane  # In the image, in 0..1.
    drawing: Plane  # That ink, on the canvas.
    picture: Planes  # The image's colours, on the canvas.
    attention: Plane  # On the canvas: 0 outside the image, and little where clutter is usual.


def find_figure(images: Images, habits: Habits, side: int) -> Figure:
    """The canvas has about as many pixels as a square of this side."""
    colours = _colours(images, habits, side)
    window = _window(habits.narrowness, colours.shape[2:])
    contrast = _contrast(colours, window)
    is_ink = dot("bc,c->b", _cues(colours, contrast, window), habits.side) >= 0
    ink = _ink(colours, jnp.where(is_ink[:, None, None], contrast, -contrast), window)
    colour = _mean(colours, (window * ink.clip(0, 1) ** 4)[:, None])[..., 0, 0]

    surround = blurred(ink, SURROUND)
    strokes = _scaled(_fade(window) * jax.nn.relu(ink - surround))  # Uneven light has none.
    # Among clutter, the data's own framing says more than the figure's moments do.
    frame, size = _frame(strokes**3 + _TINY, trust=jnp.exp(-jnp.square(habits.narrowness.sum())))
    ink = _scaled(_fade(window) * jax.nn.relu(ink - _SHARPENING * surround))

    canvas = canvas_size(images.shape[1:3], side)
    layers = jnp.concatenate([ink[:, None], colours], axis=1)
    layers, inside = _looked_at(layers, frame, canvas)
    drawing, picture = layers[:, 0], layers[:, 1:] / jnp.maximum(inside, 1e-3)[:, None]
    attention = (blurred(inside, 0.8) > 0.97) * _fade(_window(habits.narrowness, canvas))
    return Figure(frame, size, colour, ink, drawing, picture, attention)


def fit_habits(images: Images, side: int) -> Habits:
    habits = Habits.neutral(images.shape[3])
    if images.shape[3] > _COLOURS:
        pixels = images.reshape(-1, images.shape[3])
        habits = habits.replace(palette=jnp.linalg.eigh(jnp.cov(pixels.T))[1][:, -_COLOURS:])
    colours = _colours(images, habits, side)
    narrowness = jnp.stack([_narrowness(colours), _narrowness(colours.swapaxes(2, 3))])
    window = _window(narrowness, colours.shape[2:])
    cues = _cues(colours, _contrast(colours, window), window)
    return habits.replace(narrowness=narrowness, side=_side(cues))


def canvas_size(image_size: tuple[int, ...], side: int) -> tuple[int, int]:
    height, width = image_size
    zoom = math.ceil(side / math.sqrt(height * width))
    return shrunk_size(height * zoom, width * zoom, side)


def centres(size: int) -> np.ndarray:
    """Of so many pixels that span -1..1."""
    return ((2 * np.arange(size) + 1) / size - 1).astype(np.float32)


def blurred(x: Plane, deviation: float) -> Plane:
    return resampled(x[..., None], *(gaussian(n, deviation) for n in x.shape[1:]))[..., 0]


def slopes(x: Array, axis: int) -> Array:
    return jnp.asarray(jnp.gradient(x, axis=axis)) if x.shape[axis] > 1 else jnp.zeros_like(x)


def _colours(images: Images, habits: Habits, side: int) -> Planes:
    """At no more than a quarter beyond the canvas's side, which leaves some detail to zoom into."""
    planes = shrink(images, side * 5 // 4).transpose(0, 3, 1, 2)
    is_reduced = images.shape[3] > _COLOURS
    return dot("bcyx,cd->bdyx", planes, habits.palette) if is_reduced else planes


def _narrowness(colours: Planes) -> Array:
    """A figure ends before the top and bottom rows, so edges that cross those are clutter."""
    energy = jnp.square(slopes(colours, 3)).sum(axis=1)
    energy /= energy.mean(axis=(1, 2), keepdims=True) + _TINY**2
    rows = energy.mean(axis=(0, 2))
    share = jnp.minimum(rows[0], rows[-1]) / (rows.max() + _TINY)
    is_plain = jnp.mean(energy[:, np.array([0, -1])] < 1e-4) > 0.3  # Then it is cropped tightly.
    return jnp.where(
        is_plain | (len(rows) < _CELLS), 0, _NARROWEST * jnp.minimum(1, share / _CLUTTERED) ** 2
    )


def _window(narrowness: Array, size: tuple[int, ...]) -> Float[Array, "1 H W"]:
    down, across = (n * centres(extent) ** 2 for n, extent in zip(narrowness, size, strict=True))
    return jnp.exp(-down[None, :, None] - across[None, None])


def _mean(x: Array, weights: Array) -> Array:
    total = weights.sum(axis=(-2, -1), keepdims=True)
    return (x * weights).sum(axis=(-2, -1), keepdims=True) / (total + _TINY)


def _standard(x: Plane, weights: Plane) -> Plane:
    return x * jax.lax.rsqrt(_mean(jnp.square(x), weights) + _TINY)


def _fade(window: Plane) -> Plane:
    return jnp.minimum(1, 1.5 * window)


def _off_plane(colours: Planes, weights: Plane) -> Planes:
    """What is left of the colours after the plane that fits them best."""
    y, x = np.meshgrid(*map(centres, colours.shape[2:]), indexing="ij")
    basis, weights = (
        np.stack([np.ones_like(x), y, x]),
        weights / weights.mean((1, 2), keepdims=True),
    )
    gram = dot("byx,ijyx->bij", weights, basis[:, None] * basis[None])
    gram += np.diag([0, 0.01, 0.01]).astype(np.float32)[None] * x.size
    planes = solve(gram, dot("bdyx,iyx->bid", colours * weights[:, None], basis))
    return colours - dot("bid,iyx->bdyx", planes, basis)


def _covariance(residue: Planes, weights: Plane) -> Float[Array, "B D D"]:
    shares = weights / weights.sum(axis=(1, 2), keepdims=True)
    return dot("biyx,bjyx->bij", residue * shares[:, None], residue)


def _along(residue: Planes, direction: Float[Array, "B D"]) -> Plane:
    terms = (residue[:, d] * direction[:, d, None, None] for d in range(residue.shape[1]))
    return jnp.asarray(sum(terms))


def _contrast(colours: Planes, window: Plane) -> Plane:
    """The departure from the ground along its main direction, of either sign."""
    residue = _off_plane(colours, window)
    return _standard(_along(residue, main_axis(_covariance(residue, window))), window)


def _cues(colours: Planes, contrast: Plane, window: Plane) -> Float[Array, "B cues"]:
    """Each changes sign with the contrast. Ink is unlike the rim, rare, thin and in its place."""
    rim = np.ones(window.shape, np.float32)
    rim[:, 2:-2, 2:-2] = 0
    weights, eye = jnp.sqrt(window) * rim, jnp.eye(colours.shape[1])[None]
    residue = _off_plane(colours, weights)
    precision = solve(_covariance(residue, weights) + 1e-4 * eye, eye)
    squares = sum(_along(residue, precision[:, d]) * residue[:, d] for d in range(len(eye[0])))
    novelty = jnp.sqrt(jax.nn.relu(squares))
    strokes = _standard(blurred(contrast, 0.7) - blurred(contrast, SURROUND), window)
    cues = [_mean(_standard(novelty - _mean(novelty, window), window) * contrast, window)]
    cues += [jnp.tanh(_mean(x**3, window) / 2) for x in (contrast, strokes)]
    cues.append(averaged((contrast * window)[..., None], _CELLS, _CELLS))
    return jnp.concatenate([cue.reshape(cue.shape[0], -1) for cue in cues], axis=1)


def _side(cues: Float[Array, "N cues"]) -> Float[Array, " cues"]:
    """EM for two Gaussians that mirror each other, starting from the first cue."""
    precision = jnp.linalg.inv(
        dot("ni,nj->ij", cues, cues) / len(cues) + 0.01 * jnp.eye(len(cues.T))
    )

    def direction(signs: Array) -> Array:
        mean = dot("n,ni->i", signs, cues) / len(cues)
        pointer = dot("ij,j->i", precision, mean)
        return pointer / jnp.maximum(1 - jnp.sum(mean * pointer), 1e-3)

    def improve(_: int, side: Array) -> Array:
        return direction(jnp.tanh(dot("ni,i->n", cues, side)))

    return jnp.asarray(jax.lax.fori_loop(0, 19, improve, direction(jnp.sign(cues[:, 0]))))


def _ink(colours: Planes, contrast: Plane, window: Plane) -> Plane:
    """0 at the ground's colour and 1 at the figure's. Each of those is fitted without the other."""
    share, eye = jax.nn.sigmoid(4 * (contrast - 0.3)), jnp.eye(colours.shape[1])[None]
    for _ in range(2):
        residue = _off_plane(colours, window * jnp.square(1 - share) + 1e-4)
        figure = _mean(residue, (window * jnp.square(share))[:, None])[..., 0]
        covariance = _covariance(residue, window)
        ridge = 0.02 * (covariance * eye).sum(axis=(1, 2), keepdims=True) + _TINY
        direction = solve(covariance + ridge * eye, figure)
        direction /= (direction * figure).sum(axis=1, keepdims=True) + _TINY
        ink = _along(residue, direction[..., 0])
        share = jax.nn.sigmoid(10 * (ink - 0.5))
    return ink


def _scaled(x: Plane) -> Plane:
    """So that its strong places are at 1."""
    return (x / (1.1 * _mean(x, jnp.square(x)) + 1e-3)).clip(0, 1)


def _frame(mass: Plane, trust: Array) -> tuple[Float[Array, "B 2 3"], Float[Array, " B"]]:
    """The shift, zoom and slant from an upright figure of the usual size; and this one's size."""
    y, x = (x[None] for x in jnp.ix_(*(jnp.asarray(centres(n)) for n in mass.shape[1:])))
    down, across = _mean(y, mass), _mean(x, mass)
    y, x = y - down, x - across
    tall, leaning = _mean(y * y, mass) + _SMALLEST_SIZE**2, _mean(x * y, mass)
    slant = (leaning / tall).clip(-1, 1)
    size = jnp.sqrt(tall + _mean(jnp.square(x - slant * y), mass))
    zoom = (size / _USUAL_SIZE) ** trust
    entries = zoom, trust * slant * zoom, trust * across, 0 * zoom, zoom, trust * down
    return jnp.concatenate(entries, axis=1).reshape(-1, 2, 3), size[:, 0, 0]


def _looked_at(
    x: Planes, frame: Float[Array, "B 2 3"], size: tuple[int, int]
) -> tuple[Planes, Plane]:
    """Bilinearly, and with how much of each pixel lay inside the image.

    Rows are mixed first, and then each is shifted along itself. A plane of ones would give the
    second result, but XLA's CPU compiler gets that product wrong under vmap (jax 0.10.2).
    """
    (zoom, slant, across), (_, _, down) = frame.transpose(1, 2, 0)[..., None, None]

    def weights(places: Array, extent: int) -> Array:
        sources = centres(extent).reshape(*[1] * places.ndim, extent)
        return jax.nn.relu(1 - jnp.abs(places[..., None] - sources) * extent / 2)

    def inside(places: Array, extent: int) -> Array:
        return (0.5 + (1 - jnp.abs(places)) * extent / 2).clip(0, 1)

    y, along = centres(size[0])[None, :, None], centres(size[1])[None, None]
    rows, columns = zoom * y + down, zoom * along + slant * y + across
    mixed = dot("bhy,bdyx->bdhx", weights(rows[..., 0], x.shape[2]), x)
    looked = dot("bhwx,bdhx->bdhw", weights(columns, x.shape[3]), mixed)
    return looked, inside(rows, x.shape[2]) * inside(columns, x.shape[3])
