"""Scores the objects that were found in scenes against the true ones."""

from collections.abc import Sequence

import numpy as np

from scae_jax.data import Annotation
from scae_jax.evaluation import matched_accuracy
from scae_jax.extensions._scenes.separation import Cutout

_OVERLAP = 0.5


def matches(found: Sequence[Cutout], truth: Annotation) -> list[tuple[int, int]]:
    """The most pairs of a found and a true object whose boxes overlap by half of their union."""
    from scipy.optimize import linear_sum_assignment

    ours, true = np.reshape([x.box for x in found], (-1, 1, 4)), truth.boxes[None]
    shared = np.minimum(ours[..., 2:], true[..., 2:]) - np.maximum(ours[..., :2], true[..., :2])
    shared = shared.clip(0).prod(axis=2)
    overlap = shared / (sum((x[..., 2:] - x[..., :2]).prod(axis=2) for x in (ours, true)) - shared)
    pairs = zip(*linear_sum_assignment((overlap >= _OVERLAP) * (9 + overlap), True), strict=True)
    return [pair for pair in pairs if overlap[pair] >= _OVERLAP]


def scene_scores(
    found: Sequence[Sequence[Cutout]], clusters: np.ndarray, truths: Sequence[Annotation]
) -> dict[str, float]:
    """`clusters` are those of all the found objects in turn. They match classes one to one.

    >>> scene_scores([[]], np.empty(0), [Annotation(np.array([[0, 0, 4, 4]]), [])])
    {'f1': 0.0, 'counts': 0.0}
    """
    from sklearn.metrics import adjusted_rand_score

    first, hits, pairs, agreements = 0, 0, [], []
    for own, truth in zip(found, truths, strict=True):
        hits += len(matched := matches(own, truth))
        pairs += [(clusters[first + i], truth.classes[j]) for i, j in matched if truth.classes]
        first += len(own)
        if truth.owners and len(truth.boxes) > 1:
            ours = np.zeros_like(owners := truth.owners())
            for number, cutout in enumerate(own, 1):
                ours[tuple((np.argwhere(cutout.mask) + cutout.corner).T)] = number
            agreements.append(adjusted_rand_score(owners[owners > 0], ours[owners > 0]))
    counts = np.array([(len(x), len(truth.boxes)) for x, truth in zip(found, truths, strict=True)])
    scores = {"f1": 2 * hits / max(1, counts.sum()), "counts": np.equal(*counts.T).mean()}
    if pairs:
        numbers = (np.unique(x, return_inverse=True)[1] for x in zip(*pairs, strict=True))
        scores["classes"] = matched_accuracy(*numbers)
        scores["f1_with_class"] = scores["f1"] * scores["classes"]
    scores |= {"foreground_ari": np.mean(agreements)} if agreements else {}
    return {name: float(x) for name, x in scores.items()}
