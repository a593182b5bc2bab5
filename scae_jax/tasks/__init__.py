"""Each task joins a model to its data, loss, scores and figures. Subclass one to change it."""

from scae_jax._files.outputs import Figures
from scae_jax.settings import Settings
from scae_jax.tasks._authors_capsules import AuthorsCapsulesTask, AuthorsRunConfig
from scae_jax.tasks._base import Report, RunConfig, ScoringTime, Task
from scae_jax.tasks._classifier import ClassifierRunConfig, ClassifierTask
from scae_jax.tasks._clustering import (
    ClusteringRunConfig,
    ClusteringTask,
)
from scae_jax.tasks._cnn import CnnRunConfig, CnnTask
from scae_jax.tasks._constellation import ConstellationRunConfig, ConstellationTask
from scae_jax.tasks._em_capsules import EmCapsulesTask, EmLossConfig, EmRunConfig
from scae_jax.tasks._scae import ScaeRunConfig, ScaeTask
from scae_jax.training import Step

__all__ = [
    "AuthorsCapsulesTask",
    "AuthorsRunConfig",
    "ClassifierRunConfig",
    "ClassifierTask",
    "ClusteringRunConfig",
    "ClusteringTask",
    "CnnRunConfig",
    "CnnTask",
    "ConstellationRunConfig",
    "ConstellationTask",
    "EmCapsulesTask",
    "EmLossConfig",
    "EmRunConfig",
    "Figures",
    "Report",
    "RunConfig",
    "ScaeRunConfig",
    "ScaeTask",
    "ScoringTime",
    "Settings",
    "Step",
    "Task",
]
