"""The one training loop, and what a task needs of it."""

from scae_jax.training._devices import Devices, ExampleMap
from scae_jax.training._optimizers import OptimizerConfig
from scae_jax.training._step import Batch, Metrics, Params, Step

__all__ = ["Batch", "Devices", "ExampleMap", "Metrics", "OptimizerConfig", "Params", "Step"]
