"""Describes a figure by its parts, in a way that does not depend on how the whole is posed."""

from collections.abc import Sequence

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax import geometry
from scae_jax.extensions._wholes.algebra import dot, solve
from scae_jax.extensions._wholes.figure import SURROUND, Figure, blurred, centres, slopes

Poses = Float[Array, "B M 2 3"]
Rows = Float[Array, "B N"]

_CUE_SIZE, _SHAPE_SIZE, _LOOK_SIZE = 48, 64, 4  # The most components that each keeps.
_DIRECTIONS = 8
_TINY = 1e-8


class Cues(flax.struct.PyTreeNode):
    """All that is read from a figure and its parts."""

    poses: Poses  # On the canvas.
    textures: Rows  # The directions of the edges at nine places of each part.
    outline: Rows  # Those on a fixed grid, which needs no parts.
    tints: Rows  # Each part's colour, without its brightness.
    bulk: Rows  # The figure's colour and size.


class Projection(flax.struct.PyTreeNode):
    centre: Float[Array, " N"]
    matrix: Float[Array, "N E"]

    def __call__(self, rows: Rows) -> Rows:
        return dot("bn,ne->be", rows - self.centre[None], self.matrix)

    def scaled(self, factors: ArrayLike) -> "Projection":
        return self.replace(matrix=self.matrix * jnp.asarray(factors, jnp.float32)[None])

    @classmethod
    def fit(cls, rows: Rows, size: int, whitening: float) -> "Projection":
        """The principal components, each divided by this power of its variance."""
        centre = rows.mean(axis=0)
        offsets = rows - centre[None]
        variances, axes = jnp.linalg.eigh(dot("bi,bj->ij", offsets, offsets) / rows.shape[0])
        variances = jnp.maximum(variances[-size:], 1e-5 * variances[-1] + _TINY)
        return cls(centre, axes[:, -size:] * variances[None] ** -whitening)


class Describer(flax.struct.PyTreeNode):
    """Turns cues into a direction that stands for a shape, followed by any colours and size."""

    layout: Float[Array, "M 2 3"]  # The mean one, against which a whole's pose is measured.
    by_cue: dict[str, Projection]
    mixed: Projection
    tints: Projection
    bulk: Projection

    def __call__(self, cues: Cues) -> Rows:
        shape = _unit(self.mixed(_joined(_rows(cues, self.layout), self.by_cue)))
        return jnp.hstack([shape, self.tints(cues.tints), self.bulk(cues.bulk)])

    def without_parts(self, cues: Cues) -> Rows:
        return jnp.hstack([_unit(self.by_cue["outline"](cues.outline)), self.bulk(cues.bulk)])

    @classmethod
    def fit(cls, cues: Cues, names: Sequence[str]) -> "Describer":
        """Of the named cues of shape. Colours and size have no weight yet."""
        layout = _centred(cues.poses).mean(axis=0)
        for _ in range(2):
            layout = in_own_frame(cues.poses, layout)[1].mean(axis=0)
        rows = _rows(cues, layout)
        by_cue = {name: Projection.fit(rows[name], _CUE_SIZE, 0.25) for name in names}
        mixed = Projection.fit(_joined(rows, by_cue), _SHAPE_SIZE, 0)
        looks = (Projection.fit(x, _LOOK_SIZE, 0) for x in (cues.tints, cues.bulk))
        return cls(layout, by_cue, mixed, *(x.scaled(jnp.zeros(1)) for x in looks))


def read_cues(figure: Figure, poses: Poses) -> Cues:
    edges, batch = _edges(figure), poses.shape[0]
    places = dot("bmij,nj->bmni", poses, _grid(3, 0.6)).reshape(batch, -1, 2)
    textures = jnp.sqrt(_around(edges, places, 0.09) + _TINY)
    fixed = jnp.broadcast_to(_grid(8, 0.8)[None, :, :2], (batch, 64, 2))
    outline = jnp.sqrt(_around(edges, fixed, 0.1) + _TINY)

    ink = figure.drawing[..., None] + 1e-3
    colours = _around(ink * figure.picture.transpose(0, 2, 3, 1), poses[..., 2], 0.15)
    colours /= _around(ink, poses[..., 2], 0.15) + _TINY
    brightness = colours.mean(axis=-1, keepdims=True)
    tints = (colours - brightness) / (jnp.abs(brightness) + 0.1)
    bulk = jnp.concatenate([figure.colour, jnp.log(figure.size)[:, None]], axis=1)
    textures, outline, tints = (x.reshape(batch, -1) for x in (textures, outline, tints))
    return Cues(poses, textures, outline, tints, bulk)


def principal_tints(cues: Cues) -> Projection:
    return Projection.fit(cues.tints, _LOOK_SIZE, 0)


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


def _rows(cues: Cues, layout: Array) -> dict[str, Rows]:
    poses = in_own_frame(cues.poses, layout)[1].reshape(cues.poses.shape[0], -1)
    return {"poses": poses, "textures": cues.textures, "outline": cues.outline}


def _joined(rows: dict[str, Rows], by_cue: dict[str, Projection]) -> Rows:
    return jnp.hstack([_unit(by_cue[name](rows[name])) for name in sorted(by_cue)])


def _unit(rows: Rows) -> Rows:
    return rows * jax.lax.rsqrt(jnp.square(rows).sum(axis=1, keepdims=True) + _TINY)


def _grid(side: int, reach: float) -> np.ndarray:
    line = np.linspace(-reach, reach, side)
    return np.stack([*np.meshgrid(line, line), np.ones((side, side))], -1, dtype="f4").reshape(
        -1, 3
    )


def _edges(figure: Figure) -> Float[Array, "B h w directions"]:
    """Each pixel's edge, against the contrast around it. Which side is lighter does not count."""
    down, across = slopes(figure.picture, 2), slopes(figure.picture, 3)
    energy = (jnp.square(down) + jnp.square(across)).sum(axis=1) + _TINY
    cosine = (jnp.square(across) - jnp.square(down)).sum(axis=1) / energy  # Of twice its angle.
    sine = 2 * (across * down).sum(axis=1) / energy
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, False, dtype="f4")[None, None, None]
    shares = ((1 + cosine[..., None] * np.cos(angles) + sine[..., None] * np.sin(angles)) / 2) ** 8
    strength = jnp.sqrt(energy) * (figure.attention > 0)
    usual = blurred(strength, SURROUND) + 0.15 * strength.mean(axis=(1, 2), keepdims=True) + 1e-3
    return shares * (strength / usual * figure.attention)[..., None]


def _around(
    maps: Float[Array, "B h w D"], places: Float[Array, "B N 2"], deviation: float
) -> Array:
    """[B, N, D]: the sum of each map under a Gaussian at each place."""

    def weights(axis: int, extent: int) -> Array:
        distances = (centres(extent)[None, None] - places[..., axis, None]) / deviation
        return jnp.exp(-jnp.minimum(jnp.square(distances) / 2, 20))  # Denormal numbers are slow.

    rows = dot("bny,byxd->bnxd", weights(1, maps.shape[1]), maps)
    return dot("bnx,bnxd->bnd", weights(0, maps.shape[2]), rows)
