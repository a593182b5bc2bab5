"""The votes of matrix capsules, as arrays that any routing can take."""

import functools
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from scae_jax._shapes import check_shapes
from scae_jax.kernels.routing_problem import Costs, make_costs
from scae_jax.kernels.sharding import by_shares
from scae_jax.ops import _em_steps as reference


class Routed(NamedTuple):
    """The parents that a routing finds, and the assignments that it found them with."""

    pose: Float[Array, "B P J D"]
    activation: Float[Array, "B P J"]
    assignments: Float[Array, "B P N J"]


class Votes(flax.struct.PyTreeNode):
    """At each of P parent positions, N children vote for the D pose entries of J parent types."""

    values: Float[Array, "B P N J D"]
    child_activation: Float[Array, "B C"]  # Of all the C children.
    children: Int[Array, "P N"]  # Which of them casts each vote.
    grid: tuple[int, ...] = flax.struct.field(pytree_node=False)  # Of parents; () for classes.
    child_pose: Float[Array, "B C D"] | None = None

    @property
    def pose(self) -> Float[Array, "B P N D"]:
        """That of the child which casts each vote."""
        if self.child_pose is None:
            raise ValueError("These votes were made without their children's poses.")
        return self.child_pose[:, self.children]

    @property
    def activation(self) -> Float[Array, "B P N"]:
        """That of the child which casts each vote."""
        return self.child_activation[:, self.children]

    def softmax(self, logits: Float[Array, "B P N J"]) -> Float[Array, "B P N J"]:
        """Shares each child among all its parents: every type, in every window that holds it."""
        of_one = functools.partial(
            reference.softmax_per_child, count=self.child_activation.shape[1]
        )
        shares: Array = by_shares(jax.vmap(of_one, (0, None)), (logits, self.children), (0, None))
        return shares


def conv_votes(
    pose: Float[ArrayLike, "B H W I n n"],
    activation: Float[ArrayLike, "B H W I"],
    weights: Float[ArrayLike, "kh kw I J D D"],
    *,
    stride: int,
) -> Votes:
    """V_ij = M_i W_ij for the children in each VALID window (Hinton et al. 2018, section 2).

    Poses are n x n, for any n. With D = n x n in place of n, they are treated as plain vectors.

    >>> import numpy as np
    >>> pose, weights = np.ones((1, 5, 5, 2, 3, 3)), np.ones((3, 3, 2, 4, 3, 3))
    >>> votes = conv_votes(pose, np.ones((1, 5, 5, 2)), weights, stride=2)
    >>> votes.grid, votes.values.shape, float(votes.values.max())
    ((2, 2), (1, 4, 18, 4, 9), 3.0)
    """
    sizes = check_shapes(
        pose=(pose, "B H W I n n"),
        activation=(activation, "B H W I"),
        weights=(weights, "kh kw I J D D"),
    )
    batch, size, entries = sizes["B"], sizes["D"], sizes["n"] ** 2
    if size not in (sizes["n"], entries):
        raise ValueError(f"weights must end in the pose's shape, or in {entries}x{entries}.")
    if sizes["kh"] > sizes["H"] or sizes["kw"] > sizes["W"]:
        window, grid = jnp.shape(weights)[:2], jnp.shape(pose)[1:3]
        raise ValueError(f"A window of {window} does not fit a grid of {grid}.")
    numbers = np.arange(sizes["H"] * sizes["W"] * sizes["I"], dtype=np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(
        numbers.reshape(sizes["H"], sizes["W"], -1), jnp.shape(weights)[:3]
    )[::stride, ::stride]
    children = windows.reshape(-1, windows[0, 0].size)
    matrices = jnp.asarray(pose, jnp.float32).reshape(batch, -1, entries // size, size)
    values = jnp.einsum(
        "bpnxy,njyz->bpnjxz",
        matrices[:, children],
        jnp.asarray(weights, jnp.float32).reshape(-1, sizes["J"], size, size),
        precision=jax.lax.Precision.HIGHEST,
    )
    return Votes(
        values.reshape(*values.shape[:4], entries),
        jnp.asarray(activation, jnp.float32).reshape(batch, -1),
        jnp.asarray(children),
        windows.shape[:2],
        matrices.reshape(batch, -1, entries),
    )


def class_votes(
    pose: Float[ArrayLike, "B H W I n n"],
    activation: Float[ArrayLike, "B H W I"],
    weights: Float[ArrayLike, "I J D D"],
    *,
    coordinate_addition: bool = True,
) -> Votes:
    """Every child's vote for J parents at one position (Hinton et al. 2018, section 4).

    Coordinate addition adds (column + 0.5) / W and (row + 0.5) / H to the first two entries of each
    vote's last column.

    >>> import numpy as np
    >>> pose, weights = np.zeros((1, 1, 2, 1, 2, 2)), np.ones((1, 1, 2, 2))
    >>> class_votes(pose, np.ones((1, 1, 2, 1)), weights).values[0, 0, :, 0].tolist()
    [[0.0, 0.25, 0.0, 0.5], [0.0, 0.75, 0.0, 0.5]]
    """
    sizes = check_shapes(pose=(pose, "B H W I n n"), weights=(weights, "I J D D"))
    height, width, size = sizes["H"], sizes["W"], sizes["n"]
    shared = jnp.broadcast_to(weights, (height, width, *jnp.shape(weights)))
    votes = conv_votes(pose, activation, shared, stride=1).replace(grid=())
    if not coordinate_addition:
        return votes
    if size < 2:
        raise ValueError("Coordinate addition needs poses of at least 2x2.")
    offsets = np.zeros((height, width, sizes["I"], size, size), np.float32)
    offsets[..., 0, -1] = (np.arange(width)[:, None] + 0.5) / width
    offsets[..., 1, -1] = (np.arange(height)[:, None, None] + 0.5) / height
    return votes.replace(values=votes.values + offsets.reshape(1, 1, -1, 1, size * size))


def em_route_votes(
    votes: Votes,
    beta_a: Float[ArrayLike, " J"],
    beta_u: Float[ArrayLike, " J"],
    *,
    iterations: int = 3,
    final_lambda: ArrayLike = 0.01,
    min_variance: ArrayLike = 5e-4,
    cost_scale: ArrayLike = 1.0,
) -> tuple[Float[Array, "B P J D"], Float[Array, "B P J"]]:
    """`em_routing` of these votes, in plain JAX (Hinton et al. 2018, procedure 1).

    For 4x4 poses, `conv_em_routing` and `class_em_routing` give the same much faster.

    >>> import numpy as np
    >>> pose, weights = np.ones((1, 2, 2, 1, 2, 2)), np.ones((1, 1, 2, 2))
    >>> votes = class_votes(pose, np.ones((1, 2, 2, 1)), weights, coordinate_addition=False)
    >>> em_route_votes(votes, np.zeros(1), np.zeros(1))[0].tolist()
    [[[[2.0, 2.0, 2.0, 2.0]]]]
    """
    costs = make_costs(beta_a, beta_u, iterations, final_lambda, min_variance, cost_scale)
    return em_routed(votes, costs)[:2]


def uniform_routing(
    votes: Votes, beta_a: Float[ArrayLike, " J"], beta_u: Float[ArrayLike, " J"], **options: Any
) -> Routed:
    """The control: one M step of `em_route_votes`, with each child shared evenly among its parents.

    >>> import numpy as np
    >>> children = np.ones((1, 1, 1, 1, 2, 2)), np.ones((1, 1, 1, 1))
    >>> votes = class_votes(*children, np.ones((1, 2, 2, 2)))
    >>> uniform_routing(votes, np.zeros(2), np.zeros(2)).assignments.tolist()
    [[[[0.5, 0.5]]]]
    """
    usual = {"final_lambda": 0.01, "min_variance": 5e-4, "cost_scale": 1.0}
    return em_routed(votes, make_costs(beta_a, beta_u, 1, **usual | options))


def em_routed(votes: Votes, costs: Costs) -> Routed:
    check_shapes(votes=(votes.values, "B P N J D"), beta_a=(costs.beta_a, "J"))

    def one_example(values: Array, activation: Array, children: Array, costs: Costs) -> Routed:
        history = reference.route(values, activation, children, costs)
        return Routed(history.pose[-1], history.activation[-1], history.assignments[-1])

    arrays, axes = (votes.values, votes.child_activation, votes.children, costs), (0, 0, None, None)
    routed: Routed = by_shares(jax.vmap(one_example, axes), arrays, axes)
    return routed
