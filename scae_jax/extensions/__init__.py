"""What is ours, and not the papers'. Each subclasses a task, as a user's own would."""

from scae_jax.extensions._consistency import ConsistencyConfig
from scae_jax.extensions._consistent_scae import ConsistentScaeRunConfig, ConsistentScaeTask
from scae_jax.extensions._search_task import ConstellationSearchRunConfig, ConstellationSearchTask
from scae_jax.extensions._wholes.model import WholeScae, WholeScaeConfig
from scae_jax.extensions._wholes.task import WholeScaeRunConfig, WholeScaeTask

__all__ = [
    "ConsistencyConfig",
    "ConsistentScaeRunConfig",
    "ConsistentScaeTask",
    "ConstellationSearchRunConfig",
    "ConstellationSearchTask",
    "WholeScae",
    "WholeScaeConfig",
    "WholeScaeRunConfig",
    "WholeScaeTask",
]
