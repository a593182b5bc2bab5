"""What routing starts from, in the form that every implementation takes."""

import flax.struct
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax.kernels.shapes import check_shapes

EPSILON = 1e-9  # Added to a parent's total assignment before dividing by it.


class Costs(flax.struct.PyTreeNode):
    """What turns a parent's fit into its activation."""

    beta_a: Float[Array, " J"]
    beta_u: Float[Array, " J"]
    lambdas: Float[Array, " T"]  # One inverse temperature per iteration.
    min_variance: Float[Array, ""]
    cost_scale: Float[Array, ""]

    def table(self) -> Float[Array, "T 4 J"]:
        """Each iteration's bias, gain, unit cost and variance floor, for kernels of 4x4 poses.

        A parent's logit is bias - gain x total x (unit cost + half the sum of log variances).
        """
        lambdas = self.lambdas[:, None]
        rows = lambdas * self.beta_a[None], lambdas * self.cost_scale, 16 * self.beta_u[None]
        return jnp.stack(jnp.broadcast_arrays(*rows, self.min_variance), axis=1)


def lambda_shares(iterations: int) -> np.ndarray:
    """Each iteration's inverse temperature, as a share of `final_lambda`."""
    if not isinstance(iterations, int | np.integer) or iterations < 1:
        raise ValueError(f"iterations must be a Python int of at least 1, not {iterations!r}.")
    return (1 - 0.95 ** np.arange(1, iterations + 1)).astype(np.float32)


def make_costs(
    beta_a: ArrayLike,
    beta_u: ArrayLike,
    iterations: int = 3,
    final_lambda: ArrayLike = 0.01,
    min_variance: ArrayLike = 5e-4,
    cost_scale: ArrayLike = 1.0,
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


class Voters(flax.struct.PyTreeNode):
    """Children on a grid that vote for the parents of every window holding them.

    Class capsules are the case of one window over the whole grid.
    """

    child_pose: Float[Array, "B H W I D"]
    child_activation: Float[Array, "B H W I"]
    weights: Float[Array, "kh kw I J d d"]  # d is a matrix pose's side, or D for vectors.
    offsets: Float[Array, "N D"] | None  # Constants that are added to the votes.
    shifts: Float[Array, "N J D"] | None  # Likewise, but learned. EM's kernels take none.
    stride: int = flax.struct.field(pytree_node=False)

    @property
    def parent_grid(self) -> tuple[int, int]:
        (height, width), (rows, columns) = self.child_pose.shape[1:3], self.weights.shape[:2]
        return (height - rows) // self.stride + 1, (width - columns) // self.stride + 1

    @property
    def children(self) -> np.ndarray:
        """[P, N]: the flat index of each parent position's N children."""
        shape = self.child_activation.shape[1:]
        grid = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
        windows = np.lib.stride_tricks.sliding_window_view(grid, self.weights.shape[:3])
        return windows[:: self.stride, :: self.stride].reshape(np.prod(self.parent_grid), -1)

    def uniform_assignments(self) -> np.ndarray:
        """[P, N]: a child's share for each of its parents, before any routing."""
        children = self.children
        parents = np.bincount(children.ravel())[children] * self.weights.shape[3]
        return (1 / parents).astype(np.float32)
