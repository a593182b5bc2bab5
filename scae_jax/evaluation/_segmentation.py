"""The constellation score."""

import numpy as np

from scae_jax.evaluation._clustering import matched_accuracy


def segmentation_error(assignment: np.ndarray, owner: np.ndarray, presence: np.ndarray) -> float:
    """The fraction of present points given to the wrong object. All arguments are [B, M].

    Objects are matched to constellations anew in each example.

    >>> assignment, owner = np.array([[1, 1, 0, 0, 0]]), np.array([[0, 0, 1, 0, 0]])
    >>> segmentation_error(assignment, owner, presence=np.array([[1, 1, 1, 1, 0]]))
    0.25
    """
    present = presence > 0
    correct = sum(
        matched_accuracy(found[mask], true[mask]) * mask.sum()
        for found, true, mask in zip(assignment, owner, present, strict=True)
        if mask.any()
    )
    return float(1 - correct / present.sum())
