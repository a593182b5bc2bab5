"""A routing problem, in the form that every implementation takes."""

import flax.struct
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax._shapes import check_shapes

EPSILON = 1e-9  # Added to a parent's total assignment before dividing by it.


class Costs(flax.struct.PyTreeNode):
    """What turns a parent's fit into its activation."""

    beta_a: Float[Array, " J"]
    beta_u: Float[Array, " J"]
    lambdas: Float[Array, " T"]  # One inverse temperature per iteration.
    min_variance: Float[Array, ""]
    cost_scale: Float[Array, ""]

    @property
    def iterations(self) -> int:
        return len(self.lambdas)

    def logit(
        self, iteration: int, total: Float[Array, "J Q"], log_spread: Float[Array, "J Q"]
    ) -> Float[Array, "J Q"]:
        """Of parents' activations. `log_spread` is half the sum of their log variances."""
        cost = self.cost_scale * total * (16 * self.beta_u[:, None] + log_spread)
        return self.lambdas[iteration] * (self.beta_a[:, None] - cost)


def lambda_shares(iterations: int) -> np.ndarray:
    """Each iteration's inverse temperature, as a share of `final_lambda`."""
    if not isinstance(iterations, int | np.integer) or iterations < 1:
        raise ValueError(f"iterations must be a Python int of at least 1, not {iterations!r}.")
    return (1 - 0.95 ** np.arange(1, iterations + 1)).astype(np.float32)


def make_costs(
    beta_a: ArrayLike,
    beta_u: ArrayLike,
    iterations: int,
    final_lambda: ArrayLike,
    min_variance: ArrayLike,
    cost_scale: ArrayLike,
) -> Costs:
    check_shapes(
        beta_a=(beta_a, "J"),
        beta_u=(beta_u, "J"),
        final_lambda=(final_lambda, ""),
        min_variance=(min_variance, ""),
        cost_scale=(cost_scale, ""),
    )
    lambdas = jnp.multiply(final_lambda, lambda_shares(iterations))
    values = beta_a, beta_u, lambdas, min_variance, cost_scale
    return Costs(*(jnp.asarray(value, jnp.float32) for value in values))


class Problem(flax.struct.PyTreeNode):
    """Children on a grid that vote for the parents of every window holding them.

    Class capsules are the case of one window over the whole grid.
    """

    pose: Float[Array, "B H W I 16"]
    activation: Float[Array, "B H W I"]
    weights: Float[Array, "kh kw I J D D"]  # D is 4 for matrix poses, and 16 for vectors.
    offsets: Float[Array, "kh kw 16"] | None  # Added to the votes.
    costs: Costs
    stride: int = flax.struct.field(pytree_node=False)

    @property
    def parent_grid(self) -> tuple[int, int]:
        (height, width), (rows, columns) = self.pose.shape[1:3], self.weights.shape[:2]
        return (height - rows) // self.stride + 1, (width - columns) // self.stride + 1

    @property
    def offsets_by_child(self) -> Float[Array, "N 16"] | None:
        if self.offsets is None:
            return None
        return jnp.repeat(self.offsets.reshape(-1, 16), self.weights.shape[2], axis=0)

    def children(self) -> np.ndarray:
        """[P, N]: the flat index of each parent position's N children."""
        _, height, width, types, _ = self.pose.shape
        grid = np.arange(height * width * types, dtype=np.int32).reshape(height, width, types)
        windows = np.lib.stride_tricks.sliding_window_view(grid, self.weights.shape[:3])
        return windows[:: self.stride, :: self.stride].reshape(np.prod(self.parent_grid), -1)

    def uniform_assignments(self) -> np.ndarray:
        """[P, N]: a child's share for each of its parents, before any routing."""
        children = self.children()
        parents = np.bincount(children.ravel())[children] * self.weights.shape[3]
        return (1 / parents).astype(np.float32)
