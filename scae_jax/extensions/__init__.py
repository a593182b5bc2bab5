"""What is ours, and not the papers'. Each subclasses a module and a task, as a user's would."""

from scae_jax.extensions._em_capsules import ExtendedEmCapsules, ExtendedEmConfig
from scae_jax.extensions._em_task import ExtendedEmRunConfig, ExtendedEmTask
from scae_jax.extensions._photographs import PhotoAppearance, PhotoPartConfig
from scae_jax.extensions._pooled import PooledTask
from scae_jax.extensions._scae import (
    ExtendedScae,
    ExtendedScaeConfig,
    ExtendedScaeRunConfig,
    ExtendedScaeTask,
)
from scae_jax.extensions._scenes.scores import scene_scores
from scae_jax.extensions._scenes.separation import Cutout, Separator
from scae_jax.extensions._scenes.task import MultiObjectTask
from scae_jax.extensions._search_task import ConstellationSearchRunConfig, ConstellationSearchTask
from scae_jax.extensions._wholes.model import WholeScae, WholeScaeConfig
from scae_jax.extensions._wholes.objects import Wholes
from scae_jax.extensions._wholes.task import WholeScaeRunConfig, WholeScaeTask

__all__ = [
    "ConstellationSearchRunConfig",
    "ConstellationSearchTask",
    "Cutout",
    "ExtendedEmCapsules",
    "ExtendedEmConfig",
    "ExtendedEmRunConfig",
    "ExtendedEmTask",
    "ExtendedScae",
    "ExtendedScaeConfig",
    "ExtendedScaeRunConfig",
    "ExtendedScaeTask",
    "MultiObjectTask",
    "PhotoAppearance",
    "PhotoPartConfig",
    "PooledTask",
    "Separator",
    "WholeScae",
    "WholeScaeConfig",
    "WholeScaeRunConfig",
    "WholeScaeTask",
    "Wholes",
    "scene_scores",
]
