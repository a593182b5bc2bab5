"""All that differs between one class for each image and several."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array

from scae_jax._files.outputs import Figures

Names = Sequence[object]


class OneLabel:
    """Labels and predictions are [N] numbers of classes."""

    def probabilities(self, logits: Array) -> Array:
        return jax.nn.softmax(logits)

    def cross_entropy(self, logits: Array, labels: Array) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels)

    def decide(self, scores: Any) -> Any:
        return scores.argmax(axis=-1)

    def confidence(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(scores.max(axis=-1))

    def marks(self, labels: Any, classes: int) -> Any:
        return labels if labels.ndim == 2 else labels[:, None] == np.arange(classes)[None]

    def is_right(self, scores: Any, labels: Any) -> Any:
        return (self.decide(scores) == labels).reshape(len(labels), -1).all(axis=1)

    def chance(self, labels: np.ndarray) -> float:
        """The share of the commonest class, or set of classes."""
        return float(np.unique(labels, axis=0, return_counts=True)[1].max() / len(labels))

    def more_scores(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return {}

    def figures(self, labels: np.ndarray, predictions: np.ndarray, names: Names) -> Figures:
        from scae_jax.plots import confusion

        yield "confusion", confusion(labels, predictions, names, names, "Predicted")


@dataclasses.dataclass(frozen=True)
class SeveralLabels(OneLabel):
    """Labels and predictions are [N, J] marks. An image is right only if all of its marks are."""

    count: int  # Of each image's classes, or 0 if it varies.

    def probabilities(self, logits: Array) -> Array:
        return jax.nn.sigmoid(logits)

    def cross_entropy(self, logits: Array, labels: Array) -> Any:
        return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=-1)

    def decide(self, scores: Any) -> Any:
        """Marks the `count` highest of the scores in 0..1 or, if it is 0, those above a half."""
        if not self.count:
            return scores > 0.5
        columns, chosen = np.arange(scores.shape[1])[None], scores < 0
        for _ in range(self.count):  # NumPy, JAX and ONNX can all do this, and it settles ties.
            chosen = chosen | (columns == (scores - 2 * chosen).argmax(axis=1)[:, None])
        return chosen

    def confidence(self, scores: np.ndarray) -> np.ndarray:
        """That of the least sure mark."""
        return np.asarray(np.where(self.decide(scores), scores, 1 - scores).min(axis=-1))

    def more_scores(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        """F1 counts all labels together. The precision is a mean over the classes that occur."""
        from sklearn.metrics import average_precision_score, f1_score

        occurring = np.flatnonzero(labels.any(axis=0))
        precisions = [average_precision_score(labels[:, n], scores[:, n]) for n in occurring]
        return {
            "f1": float(f1_score(labels.ravel(), self.decide(scores).ravel(), zero_division=1.0)),
            "mean_average_precision": float(np.mean(precisions)) if precisions else 0.0,
        }

    def figures(self, labels: np.ndarray, predictions: np.ndarray, names: Names) -> Figures:
        from scae_jax.plots._classifiers import precision_and_recall

        yield "precision_and_recall", precision_and_recall(labels, predictions, names)


def labelling_of(facts: Mapping[str, Any]) -> OneLabel:
    return SeveralLabels(facts["labels_per_image"]) if "labels_per_image" in facts else OneLabel()


def labels_per_image(marks: np.ndarray) -> int:
    """How many classes each image has, if all have as many; else 0."""
    counts = marks.sum(axis=1)
    return 0 if np.ptp(counts) else int(counts[0])
