"""The SCAE's parts, under objects that each explain all of them, in a pose that is inferred.

An image x shows one object, of a class k, in a view v, deformed by z. The foreground's moments
propose a frame F(x), and a view turns or mirrors that. In it, the parts and the edges have the
description d(x, v), a vector that each object generates:

    p(k, v, z, d) = share_k p(v | k) N(z; 0, I) N(d; mean_k + axes_k z, noise_k I)

The class and the view are those of the highest p(k, v, d(x, v)), and the pose is F(x) v. The
object's votes are its layout of parts, bent by z, in that pose.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import serialization
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax import InputError, geometry, ops
from scae_jax.extensions._photographs import PhotoPartConfig, PhotoPartDecoder, PhotoPartEncoder
from scae_jax.extensions._resampling import Images, averaged
from scae_jax.extensions._wholes.algebra import dot
from scae_jax.extensions._wholes.description import Cues, Describer, read_cues
from scae_jax.extensions._wholes.figure import Figure, Habits, find_figure
from scae_jax.extensions._wholes.measures import Measures, SceneMeasures
from scae_jax.extensions._wholes.objects import CHUNK, Wholes, fit_wholes
from scae_jax.extensions._wholes.views import Canvas, Views, all_views, canvas_size, look
from scae_jax.models import (
    Appearance,
    Objects,
    Parts,
    ScaeOutput,
    check_images,
    image_excess,
    register_output,
)
from scae_jax.models.layers import ExampleKeys, by_shares, stage
from scae_jax.settings import Between, Count, CountOrZero, Names, NonNegative, OwnCode, Settings

_CUES = "poses", "textures", "outline", "middle", "flanks", "grain"

Node = TypeVar("Node")


class WholeObjectConfig(Settings):
    # What describes a shape. The parts give their `poses`, and the `textures` of the edges under
    # them. The `outline` is the edges on a grid, the `middle` those near its centre, the `flanks`
    # the directions in which the ink rises, and the `grain` the contrast at several scales.
    cues: Names = _CUES
    # The weight of colours and size, as far as shapes predict them. At 0, only shape counts.
    colour: NonNegative = 1.0
    turns: Literal["auto", "yes", "no"] = "auto"  # Whether an object may lie at any angle.
    mirrors: Literal["auto", "yes", "no"] = "auto"  # Whether its mirror image is the same object.
    angles: Count = 24  # So many are tried, if it turns.
    rigid: Count = 200  # The most small groups that join into classes; but 3 for each cluster.
    neighbours: Count = 10  # Each image is linked to so many of its nearest others.
    deformations: CountOrZero = 24  # The ways in which the object of a class can bend.
    examples: Annotated[int, Between(2)] = 30_000  # The most images that objects are fitted to.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.cues or not set(self.cues) <= set(_CUES):
            raise InputError(f"cues must be one or more of {', '.join(_CUES)}, not {self.cues}.")


class WholeScaeConfig(Settings):
    parts: PhotoPartConfig = PhotoPartConfig(
        count=16, channels=48, special_features=4, anchored=True, sigma=0.2, resolution=32
    )
    objects: WholeObjectConfig = WholeObjectConfig()
    measures: Measures = Measures()
    scenes: SceneMeasures = SceneMeasures()
    part_encoder: OwnCode = None  # A Flax module of your own, in place of `PartEncoder`.
    part_decoder: OwnCode = None  # Likewise for `PartDecoder`.

    def __post_init__(self) -> None:
        super().__post_init__()
        parts = self.parts
        if (parts.target, parts.background) != ("pixels", "flat") or not parts.sigma:
            raise InputError(
                "parts draw a figure's ink here, so they need target=pixels, background=flat and a "
                "number for sigma."
            )
        if not parts.resolution:
            raise InputError("parts.resolution is the side of the figure's canvas. Give a number.")


class WholeOutput(ScaeOutput):
    frame: Float[Array, "B 2 3"]  # From the object's canvas to the image, each spanning -1..1.
    mask: Float[Array, "B h w"]  # Of the foreground, in 0..1.


register_output(WholeOutput, "scae_jax.WholeOutput")


class WholeScae(nn.Module):
    """Takes images in 0..1, and has one object for each cluster.

    Gradients train the parts, through `autoencode`. The stages "figure", "description" and
    "objects" are solved for, and mean nothing as `init` leaves them.
    """

    clusters: int
    config: WholeScaeConfig = WholeScaeConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of convolutions.
    tf32: bool = False
    views: int = 1  # So many are searched.

    @nn.compact
    def __call__(self, images: Images, keys: ExampleKeys | None = None) -> WholeOutput:
        check_images(images)
        config, batch, sigma = self.config, images.shape[0], self.config.parts.sigma
        habits = self._solved("figure", Habits.neutral, images.shape[3])
        unfitted = {"views": jnp.asarray(all_views(self.views, False))}
        views = self.get_variable("params", "objects", unfitted)["views"]
        figure, canvas, parts, cues = self.read(images, habits, views, keys)
        names = config.objects.cues
        describer = self._solved("description", Describer.fit, _blank(cues), names, config.measures)
        reduced = describer.reduce(cues)
        described = describer(reduced.shape, reduced.tints, reduced.bulk)
        rows = described, *jnp.zeros((2, 1), int), reduced.layout, reduced.looks
        sizes = self.clusters, config.objects.deformations
        wholes = self._solved("objects", fit_wholes, *_blank(rows), views, *sizes)

        joint = wholes.explain(described.reshape(batch, self.views, -1))
        is_best = nn.one_hot(joint.max(axis=2).argmax(axis=1), self.views)

        def best(x: Array) -> Array:
            return dot("bv,bv...->b...", is_best, x.reshape(batch, self.views, *x.shape[1:]))

        seen = parts, canvas.drawing, described, reduced.layout[:, -1]
        parts, drawing, described, whole = jax.tree.map(best, seen)
        frame = geometry.compose(figure.frame, dot("bv,vij->bij", is_best, views))
        whole = geometry.compose(frame, whole)[:, None, None]
        votes = geometry.compose(whole, wholes.layouts(described)[:, :, :-1])
        presence = presences(wholes, joint, config.measures)
        winner = jnp.broadcast_to(presence.argmax(axis=1)[:, None], parts.presence.shape)
        presence = jnp.broadcast_to(presence[..., None], votes.shape[:3])
        appearance, log_prob = self.redraw(drawing, parts)
        return WholeOutput(
            target=averaged(figure.ink[..., None], *images.shape[1:3]),
            parts=parts.replace(pose=geometry.compose(frame[:, None], parts.pose)),
            appearance=appearance,
            objects=Objects.from_votes(votes, jnp.ones_like(presence), presence),
            mixture=ops.MixtureResult(nn.logsumexp(joint, (1, 2)), presence.swapaxes(1, 2), winner),
            image_log_prob=log_prob,
            image_excess=image_excess(log_prob, drawing, sigma),
            frame=frame,
            mask=jnp.where(habits.solid > 0, figure.mask, figure.ink),
        )

    @nn.nowrap
    def look(self, images: Images, habits: Habits, views: Views) -> tuple[Figure, Canvas]:
        side, measures = self.config.parts.resolution, self.config.measures
        size = canvas_size(images.shape[1:3], side)

        def run(images: Images, habits: Habits, views: Views) -> tuple[Figure, Canvas]:
            figure = find_figure(images, habits, side, measures)
            return figure, look(figure, views, habits, size, measures)

        found: tuple[Figure, Canvas] = by_shares(run, (images, habits, views), (0, None, None))
        return found

    def read(
        self, images: Images, habits: Habits, views: Views, keys: ExampleKeys | None = None
    ) -> tuple[Figure, Canvas, Parts, Cues]:
        """All but the first have a row for each view of each image."""
        figure, canvas = self.look(images, habits, views)
        keys = None if keys is None else jnp.stack([keys] * len(views), axis=1).reshape(-1)
        parts = self.find_parts(canvas.drawing, keys)
        read = functools.partial(read_cues, measures=self.config.measures)
        return figure, canvas, parts, by_shares(read, (figure, canvas, parts), (0, 0, 0))

    def autoencode(self, drawing: Array, keys: ExampleKeys | None = None) -> tuple[Parts, Array]:
        """The parts of a figure on its canvas, and the log-likelihood of its ink under them."""
        parts = self.find_parts(drawing, keys)
        return parts, self.redraw(drawing, parts)[1]

    @nn.compact
    def find_parts(self, drawing: Float[Array, "B h w"], keys: ExampleKeys | None) -> Parts:
        encoder = self._stage("part_encoder", PhotoPartEncoder, tf32=self.tf32)
        parts: Parts = encoder(drawing[..., None].astype(self.dtype), keys)
        return parts

    @nn.compact
    def dress(self, features: Float[Array, "B M F"]) -> Appearance:
        looks: Appearance = self._stage("part_decoder", PhotoPartDecoder)(features, 1)
        return looks

    def draw(self, parts: Parts, image_size: tuple[int, ...]) -> Images:
        """The ink of these parts, on the canvas that images of this size have."""
        size = canvas_size(image_size, self.config.parts.resolution)
        return self.dress(parts.features).render(size, parts.pose, parts.presence).mean

    def redraw(self, drawing: Float[Array, "B h w"], parts: Parts) -> tuple[Appearance, Array]:
        looks = self.dress(parts.features)
        options = {"sigma": self.config.parts.sigma, "implementation": self.implementation}
        return looks, looks.log_prob(drawing[..., None], parts.pose, parts.presence, **options)

    @nn.nowrap
    def _stage(self, name: str, usual: type[nn.Module], **fields: Any) -> Any:
        fields |= {"config": self.config.parts, "implementation": self.implementation}
        return stage(getattr(self.config, name), usual, name, **fields)

    @nn.nowrap
    def _solved(self, name: str, make: Callable[..., Node], *arguments: Any) -> Node:
        """A stage that is stored as plain dictionaries, in the form that `make` gives it."""
        form = jax.eval_shape(lambda: make(*arguments))
        ones = serialization.to_state_dict(jax.tree.map(jnp.ones_like, form))
        node: Node = serialization.from_state_dict(form, self.param(name, lambda _: ones))
        return node


def presences(wholes: Wholes, joint: Float[Array, "B V K"], measures: Measures) -> Array:
    """[B, K]: each object's posterior, in its best view."""
    logits = (joint.max(axis=1) - joint.max(axis=(1, 2))[:, None]) / measures.temperature
    is_nothing = nn.sigmoid((wholes.log_nothing - joint.max(axis=(1, 2))) / measures.temperature)
    return nn.softmax(logits) * (1 - (1 - measures.least_presence) * is_nothing)[:, None]


def _blank(batch: Node) -> Node:
    """Arrays of the same kinds, for as many examples as the solvers take at once."""
    blank: Node = jax.tree.map(lambda x: jnp.zeros((CHUNK, *x.shape[1:]), x.dtype), batch)
    return blank
