"""The SCAE's parts on a figure, under objects that each explain all of them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import serialization
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax import geometry, ops
from scae_jax._errors import InputError
from scae_jax._settings import Between, Count, CountOrZero, Names, NonNegative, OwnCode, Settings
from scae_jax.extensions._photographs import PhotoPartConfig, PhotoPartDecoder, PhotoPartEncoder
from scae_jax.extensions._resampling import Images, averaged
from scae_jax.extensions._wholes.description import Describer, in_own_frame, read_cues
from scae_jax.extensions._wholes.figure import Habits, find_figure
from scae_jax.extensions._wholes.objects import CHUNK, fit_wholes
from scae_jax.kernels.sharding import by_shares
from scae_jax.models import Appearance, Objects, Parts
from scae_jax.models._layers import ExampleKeys, stage
from scae_jax.models._scae import ScaeOutput, check_images, image_excess

_CUES = "poses", "textures", "outline"
_TEMPERATURE = 4.0  # An object takes a description's numbers as independent, and so is too sure.

Node = TypeVar("Node")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WholeObjectConfig(Settings):
    # What describes a shape: the parts' `poses`, the `textures` of the edges under them, and the
    # `outline`, which is the edges on a fixed grid and needs no parts.
    cues: Names = _CUES
    # The weight of the parts' colours, as far as shapes predict them. At 0, only shape counts.
    colour: NonNegative = 1.0
    rigid: Count = 200  # The most rigid objects that compete; but at least 3 for each cluster.
    neighbours: Count = 10  # Each image is linked to so many of its nearest others.
    # So many more classes are formed, and the closest then merged. It suits unequal classes.
    spare: CountOrZero = 0
    deformations: CountOrZero = 24  # The ways in which the object of a class can bend.
    examples: Annotated[int, Between(2)] = 30_000  # The most images that objects are fitted to.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.cues or not set(self.cues) <= set(_CUES):
            raise InputError(f"cues must be one or more of {', '.join(_CUES)}, not {self.cues}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WholeScaeConfig(Settings):
    parts: PhotoPartConfig = PhotoPartConfig(
        count=12, channels=48, special_features=4, anchored=True, sigma=0.3, resolution=32
    )
    objects: WholeObjectConfig = WholeObjectConfig()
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


class WholeScae(nn.Module):
    """Takes images in 0..1, and has one object for each cluster.

    Gradients train the parts, through `redraw`. The stages "figure", "description" and "objects"
    are solved for, and mean nothing as `init` leaves them.
    """

    clusters: int
    config: WholeScaeConfig = WholeScaeConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of convolutions.
    tf32: bool = False

    @nn.compact
    def __call__(self, images: Images, keys: ExampleKeys | None = None) -> ScaeOutput:
        check_images(images)
        settings = self.config.objects
        habits = self._solved("figure", Habits.neutral, images.shape[3])
        find = functools.partial(find_figure, side=self.config.parts.resolution)
        figure = by_shares(find, (images, habits), (0, None))
        parts, appearance, log_prob = self.redraw(figure.drawing, keys)
        cues = by_shares(read_cues, (figure, parts.pose), (0, 0))

        describer = self._solved("description", Describer.fit, _blank(cues), settings.cues)
        described = describer(cues)
        pose, layouts = in_own_frame(parts.pose, describer.layout)

        unfitted = (
            *_blank((described, log_prob.astype(int), layouts)),
            self.clusters,
            settings.deformations,
        )
        joint, layouts = self._solved("objects", fit_wholes, *unfitted).explain(described)
        votes = geometry.compose(geometry.compose(figure.frame, pose)[:, None, None], layouts)
        presence = jnp.broadcast_to(presences(joint)[..., None], votes.shape[:3])
        winner = jnp.broadcast_to(joint.argmax(axis=1)[:, None], parts.presence.shape)
        return ScaeOutput(
            target=averaged(figure.ink[..., None], *images.shape[1:3]),
            parts=parts.replace(pose=geometry.compose(figure.frame[:, None], parts.pose)),
            appearance=appearance,
            objects=Objects.from_votes(votes, jnp.ones_like(presence), presence),
            mixture=ops.MixtureResult(nn.logsumexp(joint, 1), presence.swapaxes(1, 2), winner),
            image_log_prob=log_prob,
            image_excess=image_excess(log_prob, figure.drawing, self.config.parts.sigma),
        )

    @nn.compact
    def redraw(
        self, drawing: Float[Array, "B h w"], keys: ExampleKeys | None = None
    ) -> tuple[Parts, Appearance, Float[Array, " B"]]:
        """The parts of a figure on its canvas, and the log-likelihood of its ink under them."""
        config, ink = self.config, drawing[..., None]
        fields: dict[str, Any] = {"config": config.parts, "implementation": self.implementation}
        encoder = stage(
            config.part_encoder, PhotoPartEncoder, "part_encoder", tf32=self.tf32, **fields
        )
        parts = encoder(ink.astype(self.dtype), keys)
        look = stage(config.part_decoder, PhotoPartDecoder, "part_decoder", **fields)(
            parts.features, 1
        )
        options = {"sigma": config.parts.sigma, "implementation": self.implementation}
        return parts, look, look.log_prob(ink, parts.pose, parts.presence, **options)

    @nn.nowrap
    def _solved(self, name: str, make: Callable[..., Node], *arguments: Any) -> Node:
        """A stage that is stored as plain dictionaries, in the form that `make` gives it."""
        form = jax.eval_shape(lambda: make(*arguments))
        ones = serialization.to_state_dict(jax.tree.map(jnp.ones_like, form))
        node: Node = serialization.from_state_dict(form, self.param(name, lambda _: ones))
        return node


def presences(joint: Float[Array, "B K"]) -> Float[Array, "B K"]:
    return nn.softmax(joint / _TEMPERATURE)


def _blank(batch: Node) -> Node:
    """Arrays of the same kinds, for as many examples as the solvers take at once."""
    blank: Node = jax.tree.map(lambda x: jnp.zeros((CHUNK, *x.shape[1:]), x.dtype), batch)
    return blank
