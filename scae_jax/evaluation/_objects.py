"""Scores of an SCAE's object stage. They need no labels."""

import numpy as np

_PRESENT = 0.5


def objects_per_image(winner: np.ndarray, presence: np.ndarray) -> float:
    """How many objects win a part that is present, on average. Both arguments are [B, M]."""
    counts = [len(set(won[there > _PRESENT])) for won, there in zip(winner, presence, strict=True)]
    return float(np.mean(counts))


def variance_explained(target: np.ndarray, drawn: np.ndarray) -> float:
    """1 if each image is drawn exactly; 0 if no better than by their mean, and less if worse."""
    spread = target.var(axis=0).mean()
    return float(1 - np.square(drawn - target).mean() / spread) if spread > 1e-9 else 0.0
