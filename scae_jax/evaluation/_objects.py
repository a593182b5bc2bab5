"""Scores of an SCAE's object stage. They need no labels."""

import numpy as np

_PRESENT = 0.5


def objects_per_image(winner: np.ndarray, presence: np.ndarray) -> float:
    """How many objects win a part that is present, on average. Both arguments are [B, M]."""
    counts = [
        len(np.unique(won[there > _PRESENT])) for won, there in zip(winner, presence, strict=True)
    ]
    return float(np.mean(counts))


def pose_variance_explained(pose: np.ndarray, vote: np.ndarray, presence: np.ndarray) -> float:
    """1 if votes hit the parts' poses; 0 if they do no better than each part's mean pose."""
    pose, vote = (x.reshape(*presence.shape, -1) for x in (pose, vote))
    weight = presence[..., None].astype(np.float64)
    mean = (weight * pose).sum(axis=0) / (weight.sum(axis=0) + 1e-12)
    missed, spread = ((weight * np.square(pose - guess)).sum() for guess in (vote, mean))
    return float(1 - missed / spread) if spread > 1e-9 else 0.0
