"""Dynamic routing (Sabour, Frosst and Hinton 2017, procedure 1), written as a user would.

    scae-jax train --config=configs/em_mnist_fast.py --config.loss.kind=margin \\
        --config.model.routing.function=experiments.dynamic_routing:route
"""

import jax
import jax.numpy as jnp

from scae_jax.models import RoutingConfig
from scae_jax.ops import Votes


def squash(total: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same direction at a length below 1, and that length (equation 1)."""
    squared = jnp.square(total).sum(axis=-1) + 1e-9
    length = squared / (1 + squared)
    return total * (length / jnp.sqrt(squared))[..., None], length


def route(votes: Votes, config: RoutingConfig) -> tuple[jax.Array, jax.Array]:
    # Poses arrive normalised, so a child's activation gives its votes their length.
    length = votes.activation[..., None]
    logits = jnp.zeros(votes.shape[:-1])
    for _ in range(config.iterations):
        coupling = votes.softmax(logits)
        pose, activation = squash(votes.sum_over_children(coupling * length))
        logits += length * votes.sum_over_entries(pose)
    return pose, activation
