"""What the forward and backward routing kernels share.

A vector holds one *block* of parent types. Votes are never stored whole: each pass computes one
column of the 4x4 votes for one window, which fits the first-level cache, and uses it at once.
This works because a diagonal Gaussian treats its 16 dimensions apart.
"""

import dataclasses
from collections.abc import Iterator

from scae_jax.ops._native import functions as fn
from scae_jax.ops._native.call import Refs
from scae_jax.ops._native.language import Array, Value, loop

ROWS = COLUMNS = 4


def terms(refs: Refs, row: int) -> list[tuple[int, int]]:
    """The (pose entry, weight) pairs whose products sum to one entry of a column of votes."""
    if refs.weights.shape[3] == ROWS:
        return [(COLUMNS * row + inner, inner) for inner in range(ROWS)]
    return [(inner, 16 * row + inner) for inner in range(16)]  # Poses as plain vectors.


@dataclasses.dataclass(frozen=True)
class Parents:
    """One block of parent types, at one position of one example."""

    refs: Refs
    example: Value
    position: Value
    block: Value

    def window(self) -> Iterator[Value]:
        return loop(self.refs.children.shape[1])

    def child(self, n: Value) -> Value:
        index: Value = self.refs.children[self.position, n]
        return index

    def child_activation(self, n: Value) -> Value:
        activation: Value = self.refs.activation[self.example, self.child(n)]
        return activation

    def at(self, statistic: Array, iteration: int) -> Array:
        return statistic.at(self.example, iteration, self.position, self.block)

    def slot(self, per_vote: Array, iteration: int) -> Array:
        """[N, LANES] of what passes from this iteration's E step to the next iteration."""
        return per_vote.at(iteration, self.position, self.block)

    def assignment(self, iteration: int, n: Value) -> Value:
        if iteration == 0:
            uniform: Value = (
                self.refs.is_parent[self.block, :] * self.refs.uniform[self.position, n]
            )
            return uniform
        return self.slot(assignments_of(self.refs, self.example), iteration - 1)[n, :]

    def votes(self, column: Value, n: Value) -> list[Value]:
        refs = self.refs
        pose, weights = (
            refs.pose.at(self.example, self.child(n)),
            refs.weights.at(self.block, column, n),
        )
        votes = []
        for row in range(ROWS):
            offset = [refs.offsets[column, n, row]] if hasattr(refs, "offsets") else []
            products = [weights[slot, :] * pose[entry] for entry, slot in terms(refs, row)]
            votes.append(fn.total(offset + products))
        return votes


def assignments_of(refs: Refs, example: Value) -> Array:
    """They are kept for every example only if gradients will need them."""
    kept: Array = refs.assignments
    return kept.at(example) if len(kept.shape) == 6 else kept


def all_parents(refs: Refs, example: Value) -> Iterator[Parents]:
    for position in loop(refs.children.shape[0]):
        for block in loop(refs.is_parent.shape[0]):
            yield Parents(refs, example, position, block)
