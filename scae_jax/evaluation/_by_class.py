"""The scores that a rare class cannot hide in."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np


def balanced_scores(labels: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Of numbers or marks. Means are over the classes that occur."""
    from sklearn import metrics  # Late, so that predicting starts at once.

    occurring = np.unique(labels) if labels.ndim == 1 else np.flatnonzero(labels.any(axis=0))
    with warnings.catch_warnings(action="ignore"):  # Of classes that do not occur.
        macro = metrics.f1_score(labels, predictions, labels=occurring, average="macro")
        scores = {"macro_f1": macro}
        if labels.ndim == 1:
            scores["balanced_accuracy"] = metrics.balanced_accuracy_score(labels, predictions)
            scores["kappa"] = metrics.cohen_kappa_score(labels, predictions)
    return {name: float(np.nan_to_num(x)) for name, x in sorted(scores.items())}


def class_scores(
    labels: np.ndarray, predictions: np.ndarray, names: Sequence[object]
) -> list[dict[str, Any]]:
    """A recall without examples is None, as is a precision without predictions."""
    from sklearn import metrics

    precision, recall, _, counts = metrics.precision_recall_fscore_support(
        labels, predictions, labels=range(len(names)), average=None, zero_division=np.nan
    )
    recalls, precisions = (
        [None if np.isnan(x) else x for x in scores.tolist()] for scores in (recall, precision)
    )
    return [
        {"name": name, "examples": int(counts[n]), "recall": recalls[n], "precision": precisions[n]}
        for n, name in enumerate(names)
    ]


def class_weights(labels: np.ndarray, classes: int, power: float) -> np.ndarray:
    """1 for every class, unless one has under half the examples of the largest."""
    counts = np.bincount(labels, minlength=classes)
    weights = np.maximum(1, counts.max() / (2 * np.maximum(counts, 1))) ** power
    return np.asarray(weights / np.average(weights, weights=counts), np.float32)
