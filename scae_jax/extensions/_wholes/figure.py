"""Separates the foreground of an image from its background, and proposes its place and size.

The background is a plane of colour. The foreground is what departs from that plane along one
direction in colour space, to one side: the ink. `fit_habits` learns from the data where to look and
which side that usually is. Everything else is solved for each image.
"""

import functools

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax import geometry
from scae_jax.extensions._resampling import Images, averaged, shrink
from scae_jax.extensions._wholes.algebra import dot, main_axis, solve, square_root
from scae_jax.extensions._wholes.measures import Measures
from scae_jax.models.layers import gaussian

Plane = Float[Array, "B H W"]
Planes = Float[Array, "B D H W"]

_TINY = 1e-6
_COLOURS, _CELLS = 3, 8
# The window's exponent, where the rim has this much of the edges.
_NARROWEST, _CLUTTERED = 2.5, 0.44
_SOLID = 0.55  # The share of the foreground's surround that is foreground too.


class Habits(flax.struct.PyTreeNode):
    """What the images of a data set have in common."""

    palette: Float[Array, "C D"]  # The directions in which colours vary most.
    narrowness: Float[Array, " 2"]  # Of the window in which to look, down and across.
    side: Float[Array, " cues"]  # Its product with an image's cues is positive on the ink's side.
    turned: Float[Array, ""]  # 1 if things lie at any angle, and 0 if they stand upright.
    solid: Float[Array, ""]  # 1 if they are bodies, which may bear marks, and 0 if strokes.

    @classmethod
    def neutral(cls, channels: int) -> "Habits":
        palette = jnp.eye(channels, min(channels, _COLOURS))
        return cls(palette, jnp.zeros(2), jnp.eye(1, 3 + _CELLS**2)[0], *jnp.zeros(2))


class Figure(flax.struct.PyTreeNode):
    frame: Float[Array, "B 2 3"]  # From the canvas to the image, each spanning -1..1.
    size: Float[Array, " B"]  # Its deviation from its middle, in half sides of the image.
    colour: Float[Array, "B D"]  # Along the palette.
    ink: Plane  # In 0..1.
    mask: Plane  # Likewise: all that is unlike the rim.
    layers: Planes  # The ink, the distance from the background, and the colours.


def find_figure(images: Images, habits: Habits, side: int, measures: Measures) -> Figure:
    """For a canvas that has about as many pixels as a square of this side."""
    colours = _colours(images, habits, side, measures)
    window, fade = windows(habits, colours.shape[2:], measures)
    contrast = _contrast(colours, window, measures)
    novelty, distance = _novelty(colours, window, measures)
    is_ink = dot("bc,c->b", _cues(contrast, novelty, window, measures), habits.side) >= 0
    ink = _ink(colours, jnp.where(is_ink[:, None, None], contrast, -contrast), window, measures)
    weights = window * ink.clip(0, 1) ** measures.colour_power
    colour = _mean(colours, weights[:, None])[..., 0, 0]

    surround = blurred(ink, measures.strokes[1])  # Without it, uneven light is no ink.
    blur, level, gain = measures.body  # Within a body, the ink is the marks on it.
    body = habits.solid * (gain * (blurred(ink.clip(0, 1), blur) - level)).clip(0, 1)
    marks = (1 - body) * (ink - measures.sharpening * surround) + body * (surround - ink)
    strokes = _scaled(fade * jax.nn.relu(ink - surround), measures.headroom)
    ink = _scaled(fade * jax.nn.relu(marks), measures.headroom)
    mask = fade * _above(novelty, *measures.novelty)
    edges = _above(length(jnp.hstack([slopes(colours, 2), slopes(colours, 3)])), 0, measures.edge)
    mass = jnp.where(habits.solid > 0, mask * edges, strokes**measures.mass)
    layers = jnp.hstack([ink[:, None], distance[:, None], colours])
    return Figure(*_frame(mass + _TINY, habits, measures), colour, ink, mask, layers)


def fit_habits(images: Images, side: int, measures: Measures) -> Habits:
    habits = Habits.neutral(images.shape[3])
    if images.shape[3] > _COLOURS:
        pixels = images.reshape(-1, images.shape[3])
        habits = habits.replace(palette=jnp.linalg.eigh(jnp.cov(pixels.T))[1][:, -_COLOURS:])
    colours = _colours(images, habits, side, measures)
    narrowness = jnp.stack([_narrowness(colours), _narrowness(colours.swapaxes(2, 3))])
    habits = habits.replace(narrowness=narrowness)
    window, fade = windows(habits, colours.shape[2:], measures)
    contrast, novelty = _contrast(colours, window, measures), _novelty(colours, window, measures)[0]
    mask = fade * _above(novelty, *measures.novelty)
    is_solid = _mean(blurred(mask, measures.body[0]), mask).mean() > _SOLID
    cues = _cues(contrast, novelty, window, measures)
    return habits.replace(side=_side(cues), solid=1.0 * is_solid)


def windows(habits: Habits, size: tuple[int, ...], measures: Measures) -> tuple[Plane, Plane]:
    """Each is [1, H, W], and low where clutter is usual. The second is flat in the middle."""
    down, across = (n * centres(x) ** 2 for n, x in zip(habits.narrowness, size, strict=True))
    window = jnp.exp(-down[None, :, None] - across[None, None])
    return window, jnp.minimum(1, measures.fade * window)


def centres(size: int) -> np.ndarray:
    """Of so many pixels that span -1..1."""
    return ((2 * np.arange(size) + 1) / size - 1).astype(np.float32)


def blurred(x: Array, deviation: float) -> Array:
    """Along the last two axes."""
    if not deviation:
        return x
    down, across = (gaussian(n, deviation).astype(np.float32) for n in x.shape[-2:])
    return dot("...hx,wx->...hw", dot("hy,...yx->...hx", down, x), across)


def length(x: Planes) -> Plane:
    return jnp.sqrt(jnp.square(x).sum(axis=1) + _TINY**2)


def slopes(x: Array, axis: int) -> Array:
    return jnp.asarray(jnp.gradient(x, axis=axis)) if x.shape[axis] > 1 else jnp.zeros_like(x)


def _colours(images: Images, habits: Habits, side: int, measures: Measures) -> Planes:
    planes = shrink(images, int(side * measures.detail)).transpose(0, 3, 1, 2)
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


def _mean(x: Array, weights: Array) -> Array:
    total = weights.sum(axis=(-2, -1), keepdims=True)
    return (x * weights).sum(axis=(-2, -1), keepdims=True) / (total + _TINY)


def _standard(x: Plane, weights: Plane) -> Plane:
    return x * jax.lax.rsqrt(_mean(jnp.square(x), weights) + _TINY)


def _off_plane(colours: Planes, weights: Plane, measures: Measures) -> Planes:
    """What is left of the colours after the plane that fits them best."""
    y, x = jnp.ix_(*(jnp.asarray(centres(n)) for n in colours.shape[2:]))
    mean = functools.partial(_mean, weights=weights[:, None])
    return colours - geometry.fit_plane(
        colours, y[None, None], x[None, None], mean, measures.flatness
    )


def _covariance(residue: Planes, weights: Plane) -> Float[Array, "B D D"]:
    shares = weights / weights.sum(axis=(1, 2), keepdims=True)
    return dot("biyx,bjyx->bij", residue * shares[:, None], residue)


def _along(residue: Planes, direction: Float[Array, "B D"]) -> Plane:
    terms = (residue[:, d] * direction[:, d, None, None] for d in range(residue.shape[1]))
    return jnp.asarray(sum(terms))


def _contrast(colours: Planes, window: Plane, measures: Measures) -> Plane:
    """The departure from the ground along its main direction, of either sign."""
    residue = _off_plane(colours, window, measures)
    return _standard(_along(residue, main_axis(_covariance(residue, window))), window)


def _novelty(colours: Planes, window: Plane, measures: Measures) -> tuple[Plane, Plane]:
    """Each pixel's distance from the rim's plane: in the rim's deviations, and plainly."""
    rim = np.ones(window.shape, np.float32)
    rim[:, measures.rim : -measures.rim, measures.rim : -measures.rim] = 0
    weights, eye = jnp.sqrt(window) * rim, jnp.eye(colours.shape[1])[None]
    residue = _off_plane(colours, weights, measures)
    precision = solve(_covariance(residue, weights) + measures.colour_noise[0] * eye, eye)
    squares = sum(_along(residue, precision[:, d]) * residue[:, d] for d in range(len(eye[0])))
    return jnp.sqrt(jax.nn.relu(squares) + _TINY**2), length(residue)


def _cues(contrast: Plane, novelty: Plane, window: Plane, measures: Measures) -> Array:
    """Each changes sign with the contrast. Ink is unlike the rim, rare, thin and in its place."""
    strokes = _standard(jnp.subtract(*(blurred(contrast, x) for x in measures.strokes)), window)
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


def _ink(colours: Planes, contrast: Plane, window: Plane, measures: Measures) -> Plane:
    """0 at the ground's colour and 1 at the figure's. Each of those is fitted without the other."""
    first_gain, first_level, gain, level = measures.ink_steps
    share = jax.nn.sigmoid(first_gain * (contrast - first_level))
    eye = jnp.eye(colours.shape[1])[None]
    for _ in range(2):
        residue = _off_plane(colours, window * jnp.square(1 - share) + 1e-4, measures)
        figure = _mean(residue, (window * jnp.square(share))[:, None])[..., 0]
        covariance = _covariance(residue, window)
        ridge = (covariance * eye).sum(axis=(1, 2), keepdims=True) * measures.colour_noise[1]
        direction = solve(covariance + (ridge + _TINY) * eye, figure)
        direction /= (direction * figure).sum(axis=1, keepdims=True) + _TINY
        ink = _along(residue, direction[..., 0])
        share = jax.nn.sigmoid(gain * (ink - level))
    return ink


def _scaled(x: Plane, headroom: float) -> Plane:
    """So that its strong places are at 1."""
    return (x / (headroom * _mean(x, jnp.square(x)) + 1e-3)).clip(0, 1)


def _above(x: Plane, least: float, share: float) -> Plane:
    """A soft step, at a share of the level of its strong places."""
    level = jnp.maximum(least, share * _mean(x, jnp.square(x))) + _TINY
    return 1 - 1 / (1 + (x / level) ** 4)


def _frame(mass: Plane, habits: Habits, measures: Measures) -> tuple[Float[Array, "B 2 3"], Array]:
    """The map from a centred figure of the usual size; and this one's size.

    Upright strokes lose their slant. Other things lose half of their stretch, in any direction.
    """
    aspect = (mass.shape[2] / mass.shape[1]) ** (habits.turned / 2)  # A turn needs square pixels.
    y, x = (x[None] for x in jnp.ix_(*(jnp.asarray(centres(n)) for n in mass.shape[1:])))
    middle = jnp.hstack([_mean(x, mass), _mean(y, mass)])
    x, y = (x - middle[:, :1]) * aspect, (y - middle[:, 1:]) / aspect
    wide, leaning, tall = (_mean(product, mass) for product in (x * x, x * y, y * y))
    (least, usual), eye = measures.sizes, jnp.eye(2)[None]
    slanted = eye + (leaning / (tall + least**2)).clip(-1, 1) * jnp.eye(2, k=1)[None]
    moments = jnp.block([[wide, leaning], [leaning, tall]])
    stretched = square_root(square_root(moments + (least / 2) ** 2 * eye))
    shape = slanted + jnp.maximum(habits.turned, habits.solid) * (stretched - slanted)
    spread = solve(dot("bij,bkj->bik", shape, shape), moments)
    size = jnp.sqrt((spread * eye).sum(axis=(1, 2)) + least**2)
    # Among clutter, the data's own framing says more than the figure's moments do.
    trust = jnp.exp(-jnp.square(habits.narrowness.sum()))
    linear = (size[:, None, None] / usual) ** trust * (eye + trust * (shape - eye))
    linear *= jnp.stack([1 / aspect, aspect])[None, :, None]
    return jnp.concatenate([linear, trust * middle], axis=2), size
