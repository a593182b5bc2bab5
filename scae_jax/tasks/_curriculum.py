"""When in a run an SCAE's objects begin to compete for whole images."""

import jax.numpy as jnp
from jaxtyping import Array

from scae_jax import InputError
from scae_jax.settings import Fraction, Settings


class CurriculumConfig(Settings):
    # The share of the steps after which the weight `loss.posterior_within` rises from 0.
    within_from: Fraction = 0.0
    within_until: Fraction = 0.0  # The share by which it is whole.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.within_from > self.within_until:
            raise InputError(
                f"within_until is {self.within_until}. Raise it to at least within_from, "
                f"which is {self.within_from}."
            )


def withheld(config: CurriculumConfig, progress: Array | float) -> Array:
    """The share of that weight which is still to come when `progress` of the steps are done."""
    span = max(config.within_until - config.within_from, 1e-9)
    return jnp.clip((config.within_until - progress) / span, 0, 1)
