"""A trained SCAE."""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from scae_jax import InputError
from scae_jax.data import sample_rows
from scae_jax.evaluation._clustering import fit_centres, nearest_centre
from scae_jax.runs._image_model import ImageModel
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._record import fields_of
from scae_jax.runs._segmentation import owners
from scae_jax.tasks._clustering import USUAL_CLUSTERS
from scae_jax.tasks._scae_figures import Seen, cluster_figures, part_figures
from scae_jax.training import Params

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PART_OUTPUTS = "part_poses", "part_presences", "part_objects"
_DRAWN = 500


@dataclasses.dataclass(frozen=True)
class Parts:
    """The M parts of each of N images."""

    pose: np.ndarray  # [N, M, 2, 3]: from the template to the model's canvas, each -1..1.
    presence: np.ndarray  # [N, M]
    object: np.ndarray  # [N, M]: the object capsule that best explains the part.


@dataclasses.dataclass(frozen=True)
class Reconstructions:
    """Each is [N, H, W, C] in 0..1, on the model's canvas."""

    target: np.ndarray  # What the model was to draw: its input, or that input's edges or ink.
    parts: np.ndarray  # With parts where the image shows them.
    objects: np.ndarray  # With parts where their objects predict them.


@dataclasses.dataclass(frozen=True)
class Segmentation:
    """Each is [N, H, W] on the model's canvas: each pixel's owner, or -1 for the background."""

    part: np.ndarray
    object: np.ndarray


class ScaeModel(ImageModel):
    """Predicts the cluster whose centre is nearest to an image's presences."""

    def __init__(self, stored: StoredModel) -> None:
        super().__init__(stored)
        self._objects: int = self._output_shapes.mixture.posterior.shape[-1]
        if stored.centres is not None and stored.centres.shape[1:] != (self._objects,):
            raise InputError("The model is damaged: its cluster centres do not fit its objects.")

    @property
    def centres(self) -> np.ndarray:
        """[clusters, K]: each cluster's mean presences."""
        if self._stored.centres is None:
            raise InputError(
                "This model has no cluster centres for its parameters. Fit them first, with "
                "model = model.replace(images=training_images)."
            )
        return np.array(self._stored.centres)

    def replace(
        self,
        *,
        params: Params | None = None,
        centres: ArrayLike | None = None,
        images: ArrayLike | None = None,
    ) -> Self:
        """Other parameters need other centres: give them, or `images` to fit them on."""
        model = self if params is None else super().replace(params=params)
        facts, own = self._stored.facts, self._stored.centres
        if centres is None and own is not None and np.array_equal(own, np.eye(self._objects)):
            return model  # Its objects are its clusters.
        if centres is None and images is not None:
            count = self._stored.config.clusters or len(facts["class_names"]) or USUAL_CLUSTERS
            centres = fit_centres(model.transform(images), count)
        if centres is None:
            is_same = jax.tree.map(np.array_equal, model._stored.params, self._stored.params)
            return model if jax.tree.all(is_same) else model._with(centres=None)
        array, objects = np.array(centres, np.float32), self._objects
        if array.shape[1:] != (objects,) or not array.size:
            raise InputError(
                f"centres must have the shape [clusters, {objects}], not {list(array.shape)}."
            )
        return model._with(centres=array)

    def parts(self, images: ArrayLike) -> Parts:
        return Parts(*self._run(self._parts, self._levels(images)))

    def reconstruct(self, images: ArrayLike) -> Reconstructions:
        return Reconstructions(*self._run(self._pictures, self._levels(images)))

    def segment(self, images: ArrayLike) -> Segmentation:
        return Segmentation(*self._run(self._owners, self._levels(images)))

    def figures(self, images: ArrayLike, labels: ArrayLike | None = None) -> dict[str, "Figure"]:
        """Those of a run's report, by name. `labels` are numbers of classes, from 0."""
        pixels = self._levels(images)
        presences = self._transform_levels(pixels)
        rows = sample_rows(len(pixels), Seen.most(pixels, _DRAWN))
        given = self._preparing(polarity="kept")._levels(images)[rows]  # Not their negatives.
        seen = self._run(self._seen, pixels[rows]).replace(input=np.asarray(self._inputs(given)))
        look = jax.jit(self._apply, static_argnums=2)(self.params, pixels[:1], "xla").appearance
        known = None if labels is None else np.asarray(labels)
        names = () if known is None else range(known.max() + 1)
        clusters = nearest_centre(presences, self.centres)[0]
        figures = dict(part_figures(look, seen))
        return figures | dict(cluster_figures(presences, clusters, len(self.centres), known, names))

    def _presences(self, output: Any) -> Array:
        presences: Array = getattr(output, f"{self._stored.config.evaluation.presence}_presence")
        return presences

    def _seen(self, output: Any) -> Seen:
        return Seen.of(output.target, output)

    def _parts(self, output: Any) -> tuple[Array, ...]:
        return output.parts.pose, output.parts.presence, output.mixture.winner

    def _onnx_outputs(self, output: Any) -> dict[str, Array]:
        presences = self._presences(output)
        distances = jnp.square(presences[:, None] - self.centres[None]).sum(axis=-1)
        parts = dict(zip(_PART_OUTPUTS, self._parts(output), strict=True))
        return parts | {"presences": presences, "predictions": distances.argmin(axis=1)}

    def _owners(self, output: Any) -> tuple[Array, ...]:
        found = owners(output, fields_of(self._stored.config).get("model.parts.sigma", 1.0))
        return tuple(x.astype(jnp.int16) for x in found)

    def _details(self, images: np.ndarray) -> dict[str, np.ndarray]:
        found = *self._run(self._parts, images), *self._run(self._owners, images)
        return dict(zip((*_PART_OUTPUTS, "pixel_parts", "pixel_objects"), found, strict=True))

    def _pictures(self, output: Any) -> tuple[Array, ...]:
        return output.target, output.render_parts().mean, output.render_objects().mean

    def _decide(self, presences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return nearest_centre(presences, self.centres)
