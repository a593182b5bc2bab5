"""Describes one view of a foreground by its parts and its edges, as a short vector."""

import itertools
from collections.abc import Sequence

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax import geometry
from scae_jax.extensions._wholes.algebra import dot, solve
from scae_jax.extensions._wholes.figure import Figure, Plane, blurred, centres, length, slopes
from scae_jax.extensions._wholes.measures import Measures
from scae_jax.extensions._wholes.views import Canvas
from scae_jax.models import Parts

Poses = Float[Array, "B M 2 3"]
Rows = Float[Array, "B N"]

_FOCUS = 2.5  # The exponent of the Gaussian that weighs the outline's middle.
_TINY = 1e-8


class Cues(flax.struct.PyTreeNode):
    """All that is read from a figure and its parts."""

    poses: Poses  # On the canvas.
    looks: Float[Array, "B M F"]  # Each part's presence and special features, for drawing.
    textures: Rows  # The directions of the edges at nine places of each part.
    outline: Rows  # Those on a fixed grid, which needs no parts.
    flanks: Rows  # The directions in which the ink rises, which tell a stroke's two sides apart.
    grain: Rows  # The contrast at several scales, on a coarse grid.
    tints: Rows  # Each part's colour, without its brightness.
    bulk: Rows  # The figure's colour and size.
    height: Float[Array, " B"]  # The variance of the ink down the canvas.


class Reduced(flax.struct.PyTreeNode):
    """The leading components of the cues."""

    shape: Rows
    tints: Rows
    bulk: Rows
    layout: Poses  # The parts' poses in the whole's frame, and last that frame.
    looks: Float[Array, "B M F"]


class Projection(flax.struct.PyTreeNode):
    centre: Float[Array, " N"]
    matrix: Float[Array, "N E"]

    def __call__(self, rows: Rows) -> Rows:
        return dot("bn,ne->be", rows - self.centre[None], self.matrix)

    def scaled(self, factors: ArrayLike) -> "Projection":
        return self.replace(matrix=self.matrix * jnp.reshape(factors, (1, -1)))

    @classmethod
    def fit(cls, rows: Rows, size: int, whitening: float, weights: ArrayLike = 1.0) -> "Projection":
        """The principal components, each divided by this power of its variance."""
        centre, weights = rows.mean(axis=0), jnp.reshape(weights, (1, -1))
        offsets = (rows - centre[None]) * weights
        variances, axes = jnp.linalg.eigh(dot("bi,bj->ij", offsets, offsets) / rows.shape[0])
        variances = jnp.maximum(variances[-size:], 1e-5 * variances[-1] + _TINY)
        return cls(centre, weights.T * axes[:, -size:] * variances[None] ** -whitening)


class Describer(flax.struct.PyTreeNode):
    """Turns cues into a direction that stands for a shape, followed by any colours and size."""

    layout: Float[Array, "M 2 3"]  # The mean one, against which a whole's pose is measured.
    by_cue: dict[str, Projection]
    mixed: Projection
    tints: Projection
    bulk: Projection

    def __call__(self, shape: Rows, tints: Rows, bulk: Rows) -> Rows:
        return jnp.hstack([_unit(self.mixed(shape)), self.tints(tints), self.bulk(bulk)])

    def reduce(self, cues: Cues) -> Reduced:
        whole, layout = in_own_frame(cues.poses, self.layout)
        rows = _rows(cues, layout)
        shape = jnp.hstack([_unit(self.by_cue[x](rows[x])) for x in sorted(self.by_cue)])
        layout = jnp.hstack([layout, whole[:, None]])
        return Reduced(shape, cues.tints, cues.bulk, layout, cues.looks)

    @classmethod
    def fit(cls, cues: Cues, names: Sequence[str], measures: Measures) -> "Describer":
        """Of the named cues of shape. Their mixture, and the colours' weights, are yet to learn."""
        of_cue, of_shape, of_look = measures.components
        layout = _centred(cues.poses).mean(axis=0)
        for _ in range(2):
            layout = in_own_frame(cues.poses, layout)[1].mean(axis=0)
        rows, places = _rows(cues, in_own_frame(cues.poses, layout)[1]), _grid(measures.outline)
        focus = np.exp(-_FOCUS * np.square(places[:, :2]).sum(axis=1))
        weights = {"middle": focus.repeat(cues.outline.shape[1] // len(places))}
        by_cue = {x: Projection.fit(rows[x], of_cue, 0.25, weights.get(x, 1.0)) for x in names}
        size = sum(x.matrix.shape[1] for x in by_cue.values())
        mixed = Projection(jnp.zeros(size), jnp.eye(size, min(size, of_shape)))
        looks = (Projection.fit(x, of_look, 0) for x in (cues.tints, cues.bulk))
        return cls(layout, by_cue, mixed, *looks)


def read_cues(figure: Figure, canvas: Canvas, parts: Parts, measures: Measures) -> Cues:
    """`canvas` and `parts` have the same number of views for each figure."""
    batch, poses, picture = parts.pose.shape[0], parts.pose, canvas.picture
    edges = [_edges(blurred(picture, x), canvas.attention, measures) for x in measures.edge_blurs]
    places = dot("bmij,nj->bmni", poses, _grid(measures.textures)).reshape(batch, -1, 2)
    textures = _around(edges[0], places, measures.textures[2])
    outline = jnp.concatenate([_on_grid(x, measures.outline) for x in edges], axis=-1)
    blurs = [blurred(picture, x) for x in measures.grain_blurs]
    bands = [canvas.distance, *(length(a - b) for a, b in itertools.pairwise(blurs))]
    grain = _on_grid(jnp.stack(bands, axis=1) * canvas.attention[:, None], measures.grain)

    ink, (deviation, dimmest) = canvas.drawing[:, None] + 1e-3, measures.tints
    inked = _around(jnp.hstack([ink, ink * picture]), poses[..., 2], deviation)
    colours = inked[..., 1:] / (inked[..., :1] + _TINY)
    brightness = colours.mean(axis=-1, keepdims=True)
    tints = ((colours - brightness) / (jnp.abs(brightness) + dimmest)).reshape(batch, -1)
    bulk = jnp.hstack([figure.colour, jnp.log(figure.size)[:, None]])
    height = dot("bdyx,y->b", ink, centres(ink.shape[2]) ** 2) / ink.sum(axis=(1, 2, 3))
    flanks = _on_grid(_flanks(canvas.drawing, measures), measures.flanks)
    sums = {"textures": textures, "outline": outline, "flanks": flanks, "grain": grain}
    roots = {name: jnp.sqrt(x + _TINY).reshape(batch, -1) for name, x in sums.items()}
    bulk = bulk.repeat(batch // bulk.shape[0], axis=0)
    looks = jnp.dstack([parts.presence, parts.features])
    return Cues(poses, looks, **roots, tints=tints, bulk=bulk, height=height)


def in_own_frame(
    poses: Poses, layout: Float[Array, "M 2 3"]
) -> tuple[Float[Array, "B 2 3"], Poses]:
    """The whole's pose, which takes the layout to the parts by least squares; and theirs in it."""
    gram = dot("mik,mjk->ij", layout, layout) + _TINY * jnp.eye(2)
    linear = solve(gram[None], dot("mjk,bmik->bji", layout, _centred(poses))).swapaxes(1, 2)
    whole = jnp.concatenate([linear, poses[..., 2:].mean(axis=1)], axis=-1)
    return whole, geometry.compose(geometry.invert(whole)[:, None], poses)


def _centred(poses: Poses) -> Poses:
    return poses - poses.mean(axis=1, keepdims=True) * jnp.array([[[[0.0, 0, 1]]]])


def _rows(cues: Cues, layout: Poses) -> dict[str, Rows]:
    return vars(cues) | {"poses": layout.reshape(layout.shape[0], -1), "middle": cues.outline}


def _unit(rows: Rows) -> Rows:
    return rows * jax.lax.rsqrt(jnp.square(rows).sum(axis=1, keepdims=True) + _TINY)


def _grid(grid: tuple[float, ...]) -> np.ndarray:
    """[N, 3]: each place as (x, y, 1)."""
    x, y = np.meshgrid(*[np.linspace(-grid[1], grid[1], int(grid[0]))] * 2)
    return np.stack([x, y, np.ones_like(x)], -1, dtype="f4").reshape(-1, 3)


def _edges(picture: Array, attention: Array, measures: Measures) -> Float[Array, "B D h w"]:
    """Each pixel's edge, against the contrast around it. Which side is lighter does not count."""
    down, across = slopes(picture, 2), slopes(picture, 3)
    energy = (jnp.square(down) + jnp.square(across)).sum(axis=1) + _TINY
    cosine = (jnp.square(across) - jnp.square(down)).sum(axis=1) / energy  # Of twice its angle.
    sine = 2 * (across * down).sum(axis=1) / energy
    angles = np.linspace(0, 2 * np.pi, measures.directions, False, dtype="f4")[None, :, None, None]
    shares = (1 + cosine[:, None] * np.cos(angles) + sine[:, None] * np.sin(angles)) / 2
    strength = jnp.sqrt(energy) * (attention > 0)
    overall = measures.evening * strength.mean(axis=(1, 2), keepdims=True)
    usual = blurred(strength, measures.strokes[1]) + overall + 1e-3
    return shares**measures.directions * (strength / usual * attention)[:, None]


def _flanks(ink: Plane, measures: Measures) -> Float[Array, "B D h w"]:
    blur, directions = measures.rises
    down, across = (slopes(blurred(ink, blur), n)[:, None] for n in (1, 2))
    strength = jnp.sqrt(jnp.square(down) + jnp.square(across) + _TINY)
    angles = np.linspace(0, 2 * np.pi, directions, False, dtype="f4")[None, :, None, None]
    shares = (1 + (across * np.cos(angles) + down * np.sin(angles)) / strength) / 2
    return jnp.maximum(shares, 0.5) ** (2 * directions) * strength  # Denormal numbers are slow.


def _gaussians(places: Array, extent: int, deviation: float) -> Array:
    distances = (centres(extent)[None, None] - places[..., None]) / deviation
    return jnp.exp(-jnp.minimum(jnp.square(distances) / 2, 20))  # Denormal numbers are slow.


def _around(maps: Float[Array, "B D h w"], places: Array, deviation: float) -> Array:
    """[B, N, D]: the sum of each map under a Gaussian at each of [B, N, 2] places."""
    down, across = (_gaussians(places[..., 1 - n], maps.shape[2 + n], deviation) for n in (0, 1))
    rows = dot("bdyx,bnx->bdyn", maps, across)
    return (rows * down.swapaxes(1, 2)[:, None]).sum(axis=2).swapaxes(1, 2)


def _on_grid(maps: Float[Array, "B D h w"], grid: tuple[float, ...]) -> Array:
    """The same at the places of a grid, which takes less work."""
    line = jnp.asarray(_grid(grid)[None, : int(grid[0]), 0])
    down, across = (_gaussians(line, extent, grid[2])[0] for extent in maps.shape[2:])
    return dot("ny,bdym->bnmd", down, dot("bdyx,mx->bdym", maps, across))
