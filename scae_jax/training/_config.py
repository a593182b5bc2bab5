"""The fields that the training loop reads."""

from typing import Annotated

from scae_jax.settings import Between, Count, CountOrZero, Names, Settings
from scae_jax.training._optimizers import OptimizerConfig


class TrainingConfig(Settings):
    steps: Count = 300_000  # How many batches to train on.
    batch_size: Count = 128  # The examples in a step, on all devices together.
    # Fixes the first parameters, the order of examples and all noise.
    seed: Annotated[int, Between(0, 2**31 - 1)] = 0
    log_every: Count = 100  # The steps between rows of the log.
    # The steps between quick scores, or 0 for none. A run is always scored at its end.
    eval_every: CountOrZero = 5000
    # The steps between saves, or 0 for none. A run also saves when it ends or is interrupted.
    checkpoint_every: CountOrZero = 1000
    # The most steps that a device takes without the host. 0 is 1 on a CPU, and else 20.
    steps_per_dispatch: CountOrZero = 0
    # Training data up to this size stays on the devices, and larger data is streamed.
    resident_megabytes: CountOrZero = 1024
    freeze: Names = ()  # The stages that do not train, named by their keys in `params`.
    optimizer: OptimizerConfig = OptimizerConfig()

    @property
    def revise_every(self) -> int:
        """Steps between calls of the objective's `revise`; 0 for none."""
        return 0
