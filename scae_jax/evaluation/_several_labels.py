"""Decisions and scores for images that may each have several classes."""

from typing import Any

import numpy as np


def labels_per_image(marks: np.ndarray) -> int:
    """How many classes each image has, if all have as many; else 0."""
    counts = marks.sum(axis=1)
    return 0 if np.ptp(counts) else int(counts[0])


def chosen_classes(scores: Any, count: int) -> Any:
    """Marks the `count` highest of [N, J] scores in 0..1 or, if it is 0, those above a half."""
    if not count:
        return scores > 0.5
    columns, chosen = np.arange(scores.shape[1])[None], scores < 0
    for _ in range(count):  # NumPy, JAX and ONNX can all do this, and it settles ties.
        chosen = chosen | (columns == (scores - 2 * chosen).argmax(axis=1)[:, None])
    return chosen


def set_scores(scores: np.ndarray, chosen: np.ndarray, marks: np.ndarray) -> dict[str, float]:
    """F1 counts all labels together. The precision is a mean over the classes that occur."""
    from sklearn.metrics import average_precision_score, f1_score

    precisions = [
        average_precision_score(marks[:, column], scores[:, column])
        for column in np.flatnonzero(marks.any(axis=0))
    ]
    return {
        "f1": float(f1_score(marks.ravel(), chosen.ravel(), zero_division=1.0)),
        "mean_average_precision": float(np.mean(precisions)) if precisions else 0.0,
    }


def commonest_set_share(marks: np.ndarray) -> float:
    return float(np.unique(marks, axis=0, return_counts=True)[1].max() / len(marks))
