"""All that differs between one class for each image and several."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import optax
from jaxtyping import Array

from scae_jax.evaluation._chance import chance_accuracy
from scae_jax.evaluation._several_labels import chosen_classes, commonest_set_share, set_scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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

    def marks(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return np.asarray(labels[:, None] == np.arange(classes))

    def is_right(self, scores: Any, labels: Any) -> Any:
        return self.decide(scores) == labels

    def chance(self, labels: np.ndarray) -> float:
        return chance_accuracy(labels)

    def more_scores(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return {}

    def figures(
        self, labels: np.ndarray, predictions: np.ndarray, names: Names
    ) -> Iterator[tuple[str, "Figure"]]:
        from scae_jax.plots._classifiers import confusion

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
        return chosen_classes(scores, self.count)

    def confidence(self, scores: np.ndarray) -> np.ndarray:
        """That of the least sure mark."""
        return np.asarray(np.where(self.decide(scores), scores, 1 - scores).min(axis=-1))

    def marks(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return labels

    def is_right(self, scores: Any, labels: Any) -> Any:
        return (self.decide(scores) != labels).sum(axis=-1) == 0

    def chance(self, labels: np.ndarray) -> float:
        return commonest_set_share(labels)

    def more_scores(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return set_scores(scores, self.decide(scores), labels)

    def figures(
        self, labels: np.ndarray, predictions: np.ndarray, names: Names
    ) -> Iterator[tuple[str, "Figure"]]:
        from scae_jax.plots._classifiers import precision_and_recall

        yield "precision_and_recall", precision_and_recall(labels, predictions, names)


def labelling_of(facts: Mapping[str, Any]) -> OneLabel:
    return SeveralLabels(facts["labels_per_image"]) if "labels_per_image" in facts else OneLabel()
