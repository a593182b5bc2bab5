"""A trained SCAE with our objects, for images that hold several."""

import dataclasses
import os
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from scae_jax import InputError
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._object_model import ObjectModel


class SceneModel(ObjectModel):
    """`detect`, `segment`, `transform` and `predict` take scenes of any size.

    The other methods take single objects, as `cut_out` gives them.
    """

    _takes_scenes = True

    def __init__(self, stored: StoredModel) -> None:
        side, preparation = stored.facts["object_side"], stored.facts["preparation"]
        shape = {"image_shape": [side, side, preparation["image_shape"][2]], "pads": False}
        facts = stored.facts | {"preparation": preparation | shape}
        super().__init__(dataclasses.replace(stored, facts=facts))

    def transform(self, images: ArrayLike) -> np.ndarray:
        """[N, K]: how many objects of each cluster each scene holds."""
        scenes = self._scenes(images)
        counts = np.zeros((len(scenes), self._objects), int)
        for found in self._in_scenes(scenes, range(len(scenes))):
            counts[found.image, found.presences.argmax()] += 1
        return counts

    def predict(self, images: ArrayLike) -> np.ndarray:
        """[N]: how many objects each scene holds."""
        return np.asarray(self.transform(images).sum(axis=1))

    def export_onnx(self, path: str | os.PathLike[str]) -> Never:
        raise InputError("The search of a scene is not a fixed graph, so it has no ONNX form.")

    def _levels(self, images: Any) -> np.ndarray:
        if np.shape(images)[1:] != self.image_shape:
            raise InputError(
                f"This takes single objects, as [N, {', '.join(map(str, self.image_shape))}]. "
                "Pass model.cut_out(scenes)."
            )
        return super()._levels(images)
