"""A trained classifier."""

from typing import Any

import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from scae_jax import InputError
from scae_jax.data._config import CustomDataConfig, Reading
from scae_jax.data._levels import stored_values
from scae_jax.data._missing import with_gaps
from scae_jax.data._own.scenes import bands_last, levels_of_scene
from scae_jax.data._patches import patches
from scae_jax.models import Capsules
from scae_jax.runs._image_model import ImageModel
from scae_jax.runs._tasks import task_class
from scae_jax.tasks._em_capsules import CapsulesTask
from scae_jax.tasks._labelling import OneLabel, labelling_of
from scae_jax.tasks._routing_report import routings_of


class ClassifierModel(ImageModel):
    """Matrix capsules, or their baseline CNN, whose presences are its class probabilities.

    After training on multi-label data, `predict` gives [N, classes] marks.
    """

    @property
    def classes(self) -> np.ndarray:
        """The numbers or names that `predict` gives, in the order of `transform`'s columns."""
        return np.array(self._stored.facts["class_names"])

    def poses(self, images: ArrayLike) -> np.ndarray:
        """[N, classes, 4, 4], or of `model.pose_size`: the pose of each class capsule."""
        return np.asarray(self._run(self._poses, self._levels(images)))

    def predict_scene(self, scene: ArrayLike) -> np.ndarray:
        """[H, W]: the class of every pixel of [H, W, bands], for a model of `em_bands.py`.

        A pixel without data has none: 0, or -1 if 0 is a class, or "" among names.
        """
        cube = stored_values(scene, "scene")
        if self._preparation.example != "bands" or cube.ndim != 3:
            raise InputError("predict_scene takes [H, W, bands], and a model of em_bands.py.")
        cube = bands_last(cube, None, "scene", Reading(CustomDataConfig(), model=self._preparation))
        cube = with_gaps(cube, self._preparation.no_data)
        classes = self._decide(self._transform_levels(self._patches_of(cube)))[0]
        none = -1 if 0 in self.classes.tolist() and classes.ndim == 1 else classes.dtype.type()
        classes[np.isnan(cube).all(axis=2).ravel()] = none
        return classes.reshape(*cube.shape[:2], *classes.shape[1:])

    def _patches_of(self, scene: np.ndarray) -> Any:
        """The levels around every pixel."""
        height, width, _ = self.image_shape
        if height != width:
            raise InputError(f"The model's patches are {height}x{width}. Cut them out yourself.")
        levels = levels_of_scene(scene, self._preparation)
        return patches(levels, np.arange(scene[..., 0].size), height)

    def assignments(self, images: ArrayLike) -> dict[str, np.ndarray]:
        """For each layer, [N, positions, children, parents]: each child's share for each parent."""
        if not issubclass(task_class(self._stored.config.task), CapsulesTask):
            raise InputError("This model is a CNN or the like, and only capsules are routed.")

        def assignments(params: Any, batch: Array) -> dict[str, Array]:
            found = routings_of(self._module, params, self._inputs(batch))
            return {name: routed.assignments for name, (routed, _) in found.items()}

        return dict(self._map(assignments, self._levels(images)))

    def decode(self, poses: ArrayLike, classes: ArrayLike) -> np.ndarray:
        """[N, h, w, C] pictures in 0..1, of `poses` as they came or as you changed them.

        `classes` says which to draw in each, as `predict` does.
        """
        if not getattr(getattr(self._stored.config, "model", None), "decoder", 0):
            raise InputError("This model has no decoder. Train one with model.decoder=256.")
        pose, named = np.asarray(poses, np.float32), np.asarray(classes)
        shown = named
        if named.ndim != 2:
            shown = named.reshape(-1, 1).astype(str) == self.classes.astype(str)
        side = self._stored.config.model.pose_size
        if pose.shape[1:] != (len(self.classes), side, side) or shown.shape != pose.shape[:2]:
            raise InputError(
                f"poses must have the shape [N, {len(self.classes)}, {side}, {side}], and classes "
                f"N rows. They have {list(pose.shape)} and {list(named.shape)}."
            )
        if named.ndim < 2 and not shown.any(axis=1).all():
            raise InputError(f"classes must be among {self.classes.tolist()}.")
        shape = self._inputs(np.zeros((1, *self.image_shape), np.uint8)).shape[1:]
        variables = {"params": self._stored.params}
        return np.asarray(self._module.apply(variables, pose, shown, shape, method="decode"))

    @property
    def _labelling(self) -> OneLabel:
        return labelling_of(self._stored.facts)

    def _details(self, images: np.ndarray) -> dict[str, np.ndarray]:
        has_poses = issubclass(task_class(self._stored.config.task), CapsulesTask)
        return {"poses": self._run(self._poses, images)} if has_poses else {}

    def _poses(self, output: Any) -> Array:
        if not isinstance(output, Capsules):
            raise InputError("This model is a CNN or the like, and only capsules have poses.")
        return output.pose

    def _presences(self, output: Any) -> Array:
        is_capsules = isinstance(output, Capsules)
        return output.activation if is_capsules else self._labelling.probabilities(output)

    def _onnx_outputs(self, output: Any) -> dict[str, Array]:
        presences = self._presences(output)
        poses = {"poses": output.pose} if isinstance(output, Capsules) else {}
        return poses | {"presences": presences, "predictions": self._labelling.decide(presences)}

    def _decide(self, presences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found, confidence = self._labelling.decide(presences), self._labelling.confidence(presences)
        return found if found.ndim == 2 else self.classes[found], confidence
