"""The figures of a trained SCAE."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import flax.struct
import jax
import numpy as np
from matplotlib.figure import Figure

from scae_jax.data import Split
from scae_jax.models import Appearance, ScaeOutput
from scae_jax.plots import _images, _objects, _presences
from scae_jax.plots._classifiers import confusion

_SHOWN, _OUTLINED, _OBJECTS, _MEMBERS = 12, 16, 20, 8
_EMBEDDED = 2000
_MOST_PIXELS = 2**21  # In the images that are kept for drawing.
_DRAWN_SIDE = 96


class Seen(flax.struct.PyTreeNode):
    """What a model sees in some images."""

    input: Any
    target: Any
    color: Any
    pose: Any
    presence: Any
    winner: Any  # Each part's object.
    vote: Any  # That object's vote for the part's pose.
    squared_errors: Any  # Of the parts' mean reconstruction.
    shading: Any  # What else the appearance holds for each image, by name.
    objects: Any  # Their posterior presences.

    @classmethod
    def of(cls, inputs: jax.Array, output: ScaeOutput) -> "Seen":
        errors = ((output.render_parts().mean - output.target) ** 2).mean(axis=(1, 2, 3))
        look, parts = output.appearance, output.parts
        found = parts.pose, parts.presence, output.mixture.winner, output.predicted_pose
        return cls(
            inputs,
            output.target,
            look.color,
            *found,
            errors,
            {"corners": look.corners} if hasattr(look, "corners") else {},
            output.posterior_presence,
        )

    @staticmethod
    def most(images: np.ndarray, count: int) -> int:
        """So many of these images, or fewer if they are large."""
        return int(np.clip(_MOST_PIXELS // math.prod(images.shape[1:3]), _OUTLINED, count))

    @property
    def squared_error(self) -> float:
        return float(self.squared_errors.mean())


def part_figures(look: Appearance, seen: Seen) -> Iterator[tuple[str, Figure]]:
    size = seen.input.shape[1:3]
    fine = tuple(max(2, round(_DRAWN_SIDE * n / max(size))) for n in size)
    render = jax.jit(type(look).render, static_argnums=1)

    first, unshaded = jax.tree.map(lambda x: x[:_OUTLINED], seen), dict.fromkeys(seen.shading)
    drawn = render(look.replace(color=first.color, **unshaded), fine, first.pose, first.presence)
    ink = np.asarray(drawn.weights * drawn.warped).mean(axis=-1)
    yield "parts", _objects.outlined_parts(first.input, ink, first.winner)

    # An object's layout is the mean of its votes, for the parts that it wins.
    wins = np.bincount(seen.winner.ravel(), seen.presence.ravel())
    numbers = np.sort(
        np.argsort(-wins, kind="stable")[: min(_OBJECTS, np.count_nonzero(wins) or 1)]
    )
    shares = (seen.winner[None] == numbers[:, None, None]) * seen.presence[None]
    weights = shares / (shares.sum(axis=1, keepdims=True) + 1e-9)
    poses, colors = (np.einsum("knm,nm...->km...", weights, x) for x in (seen.vote, seen.color))
    presence = shares.sum(axis=1) / (shares.sum(axis=1).max(axis=1, keepdims=True) + 1e-9)
    layouts = render(look.replace(color=colors, **unshaded), fine, poses, presence).mean
    best = np.argsort(-seen.objects.T[numbers], axis=1, kind="stable")[:, :_MEMBERS]
    members = [
        seen.input[rows[own[rows].any(axis=1)]] for own, rows in zip(shares, best, strict=True)
    ]
    yield "objects", _objects.layouts(np.asarray(layouts), members, numbers)

    yield "templates", _images.templates(*jax.device_get((look.templates, look.alpha)))
    first = jax.tree.map(lambda x: x[:_SHOWN], seen)
    look, rows = look.replace(color=first.color, **first.shading), {"Input": first.input}
    rows |= {} if np.array_equal(first.input, first.target) else {"To draw": first.target}
    for title, pose in ("Parts", first.pose), ("Objects", first.vote):
        rows[title] = np.asarray(render(look, size, pose, first.presence).mean)
    yield "reconstructions", _images.reconstructions(rows)


def cluster_figures(
    presences: np.ndarray,
    clusters: np.ndarray,
    cluster_count: int,
    labels: np.ndarray | None,
    class_names: Sequence[object],
) -> Iterator[tuple[str, Figure]]:
    names, title = range(cluster_count), "Cluster"
    if labels is not None:
        yield "confusion", confusion(labels, clusters, class_names, names, title)
    sample = Split(presences, clusters if labels is None else labels).at_most(_EMBEDDED)
    legend = (names, title) if labels is None else (class_names, "Class")
    yield "tsne", _presences.embedding(sample.images, np.asarray(sample.labels), *legend)
