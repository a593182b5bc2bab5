"""The figures of a trained SCAE."""

import functools
import importlib
import math
from collections.abc import Sequence
from typing import Any

import flax.struct
import jax
import numpy as np

from scae_jax import geometry
from scae_jax._files.outputs import Figures
from scae_jax.data import Split
from scae_jax.data._affine import upright
from scae_jax.evaluation._clustering import matched_order
from scae_jax.evaluation._objects import variance_explained
from scae_jax.models import Appearance, ScaeOutput
from scae_jax.training import Devices, ExampleMap

_SHOWN, _OUTLINED, _OBJECTS, _MEMBERS = 12, 16, 20, 8
_EMBEDDED, _REDRAWN = 1000, 480
_MOST_PIXELS = 2**21  # In the images that are kept for drawing.
_DRAWN_SIDE = 96


class Seen(flax.struct.PyTreeNode):
    """What a model sees in some images."""

    input: Any
    target: Any
    looks: Any  # The fields of the appearance that differ between images, by name.
    pose: Any
    presence: Any
    winner: Any  # Each part's object.
    vote: Any  # That object's vote for the part's pose.
    objects: Any  # Their posterior presences.
    frame: Any  # From an upright object to the image, if the model infers that.

    @classmethod
    def of(cls, inputs: jax.Array, output: ScaeOutput) -> "Seen":
        looks, parts = _own_fields(output.appearance), output.parts
        found = parts.pose, parts.presence, output.mixture.winner, output.predicted_pose
        objects = output.posterior_presence, getattr(output, "frame", None)
        return cls(inputs, output.target, looks, *found, *objects)

    @staticmethod
    def most(images: np.ndarray, count: int) -> int:
        """So many of these images, or fewer if they are large."""
        return int(np.clip(_MOST_PIXELS // math.prod(images.shape[1:3]), _OUTLINED, count))

    @property
    def of_parts(self) -> dict[str, Any]:
        return {name: x for name, x in self.looks.items() if name != "corners"}

    def first(self, count: int) -> "Seen":
        return jax.tree.map(lambda x: x[:count], self)

    def redrawn(self, look: Appearance, pose: np.ndarray) -> np.ndarray:
        """With its parts in these poses. Of `look`, only what all images share is used."""
        return _drawn(look, self.input.shape[1:3], pose, self.presence, self.looks)[0]

    def squared_error(self, look: Appearance) -> float:
        """Of the parts' mean reconstruction."""
        first = self.first(_REDRAWN)
        return float(np.square(first.redrawn(look, first.pose) - first.target).mean())

    def variance_explained(self, look: Appearance) -> float:
        """By the objects' reconstruction."""
        first = self.first(_REDRAWN)
        return variance_explained(first.target, first.redrawn(look, first.vote))


def _own_fields(look: Appearance) -> dict[str, Any]:
    ranks = {"color": 3, "corners": 4, "templates": 5, "alpha": 4}  # With an axis of images.
    return {name: x for name, x in vars(look).items() if np.ndim(x) == ranks.get(name)}


def _drawn(
    look: Appearance, size: tuple[int, ...], pose: Any, presence: Any, own: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Each mean image, and what each part adds to it. `own` has each image's fields of `look`."""
    shared = look.replace(**dict.fromkeys(_own_fields(look)))
    rows = jax.tree.map(lambda x: np.asarray(x, np.float32), (pose, presence, own))
    return _renderer(size)(shared, *rows)


@functools.cache
def _renderer(size: tuple[int, int]) -> ExampleMap:
    def render(look: Appearance, pose: Any, presence: Any, own: dict[str, Any]) -> Any:
        drawn = look.replace(**own).render(size, pose, presence)
        return drawn.mean, (drawn.weights * drawn.warped).mean(axis=-1)

    return ExampleMap(render, Devices(jax.local_devices()[:1]), _OUTLINED)


def _ink(look: Appearance, seen: Seen) -> np.ndarray:
    """What each part draws, finely enough for outlines."""
    size = seen.input.shape[1:3]
    fine = tuple(max(2, round(_DRAWN_SIDE * n / max(size))) for n in size)
    return _drawn(look, fine, seen.pose, seen.presence, seen.of_parts)[1]


@jax.jit
def _in_frames(frames: jax.Array, poses: jax.Array) -> jax.Array:
    return geometry.compose(geometry.invert(frames)[:, None], poses)


def compile_drawing(look: Appearance, seen: Seen) -> None:
    """On one device of this host, for any values in these forms."""
    first = seen.first(1)
    first.squared_error(look)
    _ink(look, first)
    importlib.import_module("scae_jax.plots")


def part_figures(look: Appearance, seen: Seen) -> Figures:
    from scae_jax.plots import _images, _objects

    first = seen.first(_OUTLINED)
    ink = _ink(look, first)
    yield "parts", _objects.outlined_parts(first.input, ink, first.winner)

    # An object's layout is the mean of its votes, for the parts that it wins.
    wins = np.bincount(seen.winner.ravel(), seen.presence.ravel())
    numbers = np.sort(
        np.argsort(-wins, kind="stable")[: min(_OBJECTS, np.count_nonzero(wins) or 1)]
    )
    shares = (seen.winner[None] == numbers[:, None, None]) * seen.presence[None]
    weights = shares / (shares.sum(axis=1, keepdims=True) + 1e-9)
    votes = seen.vote if seen.frame is None else _in_frames(seen.frame, seen.vote)
    mean = functools.partial(np.einsum, "knm,nm...->km...", weights)
    poses, looks = jax.tree.map(mean, (votes, seen.of_parts))
    presence = shares.sum(axis=1) / (shares.sum(axis=1).max(axis=1, keepdims=True) + 1e-9)
    layouts = _drawn(look, ink.shape[2:], poses, presence, looks)[0]
    best = np.argsort(-seen.objects.T[numbers], axis=1, kind="stable")[:, :_MEMBERS]
    own = [rows[has[rows].any(axis=1)] for has, rows in zip(shares, best, strict=True)]
    members = [
        seen.input[x] if seen.frame is None else upright(seen.input[x], seen.frame[x]) for x in own
    ]
    yield "objects", _objects.layouts(layouts, members, numbers)

    usual = jax.device_get(look).replace(**{k: x.mean(axis=0) for k, x in seen.looks.items()})
    yield "templates", _images.templates(usual.templates, usual.alpha)
    first = seen.first(_SHOWN)
    rows = {"Input": first.input}
    rows |= {} if np.array_equal(first.input, first.target) else {"To draw": first.target}
    rows |= {"Parts": first.redrawn(look, first.pose), "Objects": first.redrawn(look, first.vote)}
    yield "reconstructions", _images.reconstructions(rows)


def cluster_figures(
    presences: np.ndarray,
    clusters: np.ndarray,
    cluster_count: int,
    labels: np.ndarray | None,
    class_names: Sequence[object],
) -> Figures:
    from scae_jax.plots import confusion, embedding

    names, title = range(cluster_count), "Cluster"
    if labels is not None:
        order = matched_order(clusters, labels, cluster_count)
        yield (
            "confusion",
            confusion(labels, np.argsort(order)[clusters], class_names, order.tolist(), title),
        )
    sample = Split(presences, clusters if labels is None else labels).at_most(_EMBEDDED)
    legend = (names, title) if labels is None else (class_names, "Class")
    yield "tsne", embedding(sample.images, np.asarray(sample.labels), *legend)
