"""An extension for constellations: objects' poses found by agreement, with no neural encoder.

Two points fix a similarity transform. So every ordered pair proposes a pose for every learned
shape, and the shape's other corners vote for where more points should be.
"""

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_IMPOSSIBLE, _SMALLEST_SCALE = -1e8, 0.01


class Explanation(flax.struct.PyTreeNode):
    gain: Float[Array, " B"]  # In log-likelihood, over points strewn at a density of 1.
    assignment: Int[Array, "B M"]  # The object that each point belongs to.


class ConstellationSearch(nn.Module):
    """Takes the likeliest object, then the likeliest among the points that are left, and so on."""

    shapes: int
    objects: int
    corners: int

    @nn.compact
    def __call__(self, points: Float[Array, "B M 2"], presence: Float[Array, "B M"]) -> Explanation:
        # In a frame where a shape's first two corners are (-0.5, 0) and (0.5, 0).
        size = (self.corners - 2, self.shapes)
        corners = self.param("corners", nn.initializers.normal(0.7), (2, *size))
        chance = nn.sigmoid(self.param("corner_logits", nn.initializers.zeros, size))
        spread = jnp.exp(self.param("log_spread", nn.initializers.constant(-1.5), size))
        explain = jax.vmap(self._explain, (0, 0, None, None, None))
        return explain(points, presence, corners, chance, spread)

    @nn.nowrap
    def _explain(
        self, points: Array, free: Array, corners: Array, chance: Array, spread: Array
    ) -> Explanation:
        count = len(points)
        first, second = jnp.nonzero(~jnp.eye(count, dtype=bool), size=count * (count - 1))
        pair = jax.nn.one_hot(first, count, axis=0) + jax.nn.one_hot(second, count, axis=0)
        density = _vote_densities(points, points[first], points[second], corners, spread)
        gain, assignment = jnp.zeros(()), jnp.zeros(count, jnp.int32)
        for number in range(self.objects):
            possible = free[first] * free[second] > 0
            score, shares = _match(density, chance, free[:, None] * (1 - pair))
            score = jnp.where(possible[None], score, _IMPOSSIBLE)
            mean = jax.nn.logsumexp(score) - jnp.log(self.shapes * jnp.maximum(possible.sum(), 1))
            gain += jnp.where(possible.any(), mean, 0)

            shape, best = jnp.unravel_index(score.argmax(), score.shape)
            # A point that nothing claims stays with the last object.
            assignment = jnp.where(possible.any() & (free > 0), number, assignment)
            free *= pair[:, best] + shares[shape, :, best] < 0.5
        return Explanation(gain, assignment)


def _vote_densities(
    points: Float[Array, "M 2"],
    starts: Float[Array, "P 2"],
    ends: Float[Array, "P 2"],
    corners: Float[Array, "2 C S"],
    spread: Float[Array, "C S"],
) -> Float[Array, "C S M P"]:
    """Of each point, under each corner of each shape, as posed by each pair."""
    (x, y), (run, rise) = ((starts + ends) / 2).T[:, None, None], (ends - starts).T[:, None, None]
    along, aside = corners[..., None]
    votes = x + along * run - aside * rise, y + along * rise + aside * run
    variance = jnp.square(spread[..., None]) * (run * run + rise * rise) + _SMALLEST_SCALE**2
    distance = sum(
        jnp.square(found[None, None, :, None] - vote[:, :, None])
        for found, vote in zip(points.T, votes, strict=True)
    )
    precision = 1 / variance[:, :, None]
    return jnp.exp(-0.5 * distance * precision) * (precision / (2 * jnp.pi))


def _match(
    density: Float[Array, "C S M P"], chance: Float[Array, "C S"], available: Float[Array, "M P"]
) -> tuple[Float[Array, "S P"], Float[Array, "S M P"]]:
    """Each proposal's log-likelihood, and its share of each point. Corners choose in turn."""
    score, shares = jnp.zeros_like(density[0, :, 0]), jnp.zeros_like(density[0])
    for fit, present in zip(density, chance[..., None], strict=True):
        joint = present[..., None] * fit * available[None] * (1 - shares)
        total = 1 - present + joint.sum(axis=1) + 1e-6
        score, shares = score + jnp.log(total), shares + joint / total[:, None]
    return score, shares
