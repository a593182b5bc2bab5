"""The trainer's program, for devices that need not exist."""

import math
from typing import Any

import jax
import numpy as np

from scae_jax.training import Devices
from scae_jax.training._config import TrainingConfig
from scae_jax.training._step import Objective
from scae_jax.training._trainer import Trainer, abstract_state


def trace_dispatch(objective: Objective, config: TrainingConfig, devices: Devices) -> Any:
    """What `Trainer.run` dispatches, without placing anything on a device."""
    trainer, shaped = Trainer(objective, config, devices), jax.ShapeDtypeStruct
    rows = trainer._capacity, devices.local_batch_size(config.batch_size)
    items = objective.examples.items()
    inputs: Any = {name: shaped(rows + x.shape[1:], x.dtype) for name, x in items}
    resident = {}
    if trainer.feed.is_resident:
        resident = {name: shaped((len(x), math.prod(x.shape[1:])), x.dtype) for name, x in items}
        inputs = shaped(rows, np.int32)
    shapes = abstract_state(objective, config), resident, inputs, shaped((), np.int32)
    return trainer.dispatch.trace(*devices.abstract(shapes))
