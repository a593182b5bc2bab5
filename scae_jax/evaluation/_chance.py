"""What scores are worth, beside chance and the noise of a small sample."""

import math

import numpy as np

from scae_jax.evaluation._clustering import matched_accuracy


def chance_accuracy(labels: np.ndarray, clusters: int = 1) -> float:
    """The better of naming the largest class, and of matching so many random clusters."""
    draws = np.random.default_rng(0).integers(clusters, size=(20, len(labels)))
    matched = np.mean([matched_accuracy(draw, labels) for draw in draws])
    return float(max(matched, np.bincount(labels).max() / len(labels)))


def lead(score: float, baseline: float, examples: int) -> int:
    """1 or -1 if two accuracies differ by over two standard errors of their difference; else 0."""
    mean = (score + baseline) / 2
    is_clear = abs(score - baseline) > 2 * math.sqrt(2 * mean * (1 - mean) / examples)
    return int(np.sign(score - baseline)) * is_clear
