"""The parameters of each routing but EM. `ops` has their mathematics."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from scae_jax import ops

_zeros, _ones = nn.initializers.zeros, nn.initializers.ones


class Router(nn.Module):
    kind: str  # Each has the method of its name.
    iterations: int
    min_variance: float
    voters: int  # The children with weights of their own. In a class layer, positions share them.
    bare: bool

    @nn.compact
    def __call__(self, votes: ops.Votes) -> ops.Routed:
        return getattr(self, f"_{self.kind}")(votes)

    def for_each_child(self, name: str, votes: ops.Votes, *shape: int, start: float = 0) -> Array:
        own = self.param(name, nn.initializers.constant(start), (self.voters, *shape))
        return jnp.tile(own, (votes.shape[2] // self.voters, *[1] * len(shape)))

    def _dynamic(self, votes: ops.Votes) -> ops.Routed:
        *_, children, parents, entries = votes.shape
        if self.bare:
            bias = jnp.zeros((parents, entries))
            return ops.dynamic_routing(votes, bias, iterations=self.iterations, across_windows=True)
        # So that unrelated votes sum to a length near 1, where the squash has a slope.
        scaled = _scaled(votes, 2 * parents / math.sqrt(children * entries))
        bias = self.param("bias", _zeros, (parents, entries))
        return ops.dynamic_routing(scaled, bias, iterations=self.iterations)

    def _self(self, votes: ops.Votes) -> ops.Routed:
        *_, parents, entries = votes.shape
        kernel = self.for_each_child("kernel", votes, entries, parents)
        return ops.self_routing(votes, kernel, self.for_each_child("bias", votes, parents))

    def _variational(self, votes: ops.Votes) -> ops.Routed:
        bias = self.param("bias", _zeros, votes.shape[3:4])
        # Small votes have a negative entropy. A positive one rewards a parent with no children.
        scaled = _scaled(votes, 1 / votes.shape[-1])
        return ops.variational_routing(scaled, bias, iterations=self.iterations)

    def _inverted_attention(self, votes: ops.Votes) -> ops.Routed:
        shape = votes.shape[-1:]
        start = nn.initializers.normal(shape[0] ** -0.5)
        readout = None if votes.grid else self.param("readout", start, shape)
        scale, bias = self.param("scale", _ones, shape), self.param("bias", _zeros, shape)
        return ops.inverted_attention_routing(
            votes, scale, bias, readout, iterations=self.iterations
        )

    def _heinsen(self, votes: ops.Votes) -> ops.Routed:
        *_, children, parents, entries = votes.shape
        bias = self.for_each_child("bias", votes, parents, entries)
        # An even share scores 0 at first. With betas of 0, no score would follow the votes.
        starts = {"beta_use": 0.1 * (1 - 1 / parents), "beta_ignore": 0.1 / parents}
        scale = parents / math.sqrt(children)  # Else one step of Adam would saturate a score.
        betas = (self.for_each_child(k, votes, parents, start=x) * scale for k, x in starts.items())
        return ops.heinsen_routing(
            votes, bias, *betas, iterations=self.iterations, min_variance=self.min_variance
        )


def _scaled(votes: ops.Votes, factor: float) -> ops.Votes:
    parts = {"weights": votes.weights, "offsets": votes.offsets, "stored": votes.stored}
    return votes.replace(**{name: x * factor for name, x in parts.items() if x is not None})
