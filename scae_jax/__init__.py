"""Capsule networks in JAX. Importing the package touches no device."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scae_jax import (
        configs,
        data,
        evaluation,
        extensions,
        geometry,
        models,
        ops,
        plots,
        runs,
        settings,
        tasks,
        training,
    )
    from scae_jax._estimators import (
        EmBandClassifier,
        EmCapsuleClassifier,
        EmFeatureClassifier,
        EmLargeImageClassifier,
        EmSignalClassifier,
        ScaeClusterer,
    )
    from scae_jax.runs import load, train
    from scae_jax.runs._classifier_model import ClassifierModel
    from scae_jax.runs._model import Model
    from scae_jax.runs._object_model import ObjectModel
    from scae_jax.runs._scae_model import ScaeModel
    from scae_jax.runs._scene_model import SceneModel

__all__ = [
    "ClassifierModel",
    "EmBandClassifier",
    "EmCapsuleClassifier",
    "EmFeatureClassifier",
    "EmLargeImageClassifier",
    "EmSignalClassifier",
    "InputError",
    "Model",
    "ObjectModel",
    "ScaeClusterer",
    "ScaeModel",
    "SceneModel",
    "configs",
    "data",
    "evaluation",
    "extensions",
    "geometry",
    "load",
    "models",
    "ops",
    "plots",
    "runs",
    "settings",
    "tasks",
    "train",
    "training",
]
__version__ = "0.4.0"

_HOMES = {
    "ClassifierModel": "runs._classifier_model",
    "Model": "runs._model",
    **{name: "_estimators" for name in __all__ if name.endswith(("Classifier", "Clusterer"))},
    "ObjectModel": "runs._object_model",
    "SceneModel": "runs._scene_model",
    "ScaeModel": "runs._scae_model",
    "load": "runs",
    "train": "runs",
}


class InputError(ValueError):
    """A setting, file or folder is wrong. The message names the cause and the fix."""


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `ops` does not wait for scikit-learn."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
