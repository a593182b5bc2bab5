"""Whether routing does anything, layer by layer."""

import numpy as np

_DEAD = 0.02  # A type of capsule whose activation never reaches this.
_LEAST_EFFECT = 0.05


def assignment_scores(assignments: np.ndarray, child_activation: np.ndarray) -> dict[str, float]:
    """From [B, P, N, J] and [B, P, N]. Each is a total variation distance, scaled to 0..1.

    `from_uniform` is how far a child's shares of the parent types are from even ones, and
    `by_image` how far they are from their own mean over the images.
    """
    parents, totals = assignments.shape[-1], assignments.sum(axis=-1, keepdims=True)
    shares, weights = assignments / (totals + 1e-30), child_activation * totals[..., 0] + 1e-30
    usual = np.average(shares, axis=0, weights=np.broadcast_to(weights[..., None], shares.shape))
    farthest = 2 * (1 - 1 / parents) or 1
    return {
        name: float(np.average(np.abs(shares - other).sum(axis=-1), weights=weights) / farthest)
        for name, other in (("from_uniform", 1 / parents), ("by_image", usual))
    }


def dead_share(activation: np.ndarray) -> float:
    """Of the types in [B, P, J]."""
    return float(np.mean(activation.max(axis=(0, 1)) < _DEAD))


def winner_share(
    assignments: np.ndarray, child_activation: np.ndarray, activation: np.ndarray
) -> float:
    """The most active class's share of the last layer's assignments, as a mean over images."""
    loads = np.einsum("bpnj,bpn->bj", assignments, child_activation) + 1e-30
    winners = loads[np.arange(len(loads)), activation[:, 0].argmax(axis=-1)]
    return float(np.mean(winners / loads.sum(axis=-1)))


def mean_poses(pose: np.ndarray, activation: np.ndarray) -> np.ndarray:
    """[B, J x D]: each type's pose, averaged over the positions at which it is active."""
    weights = activation / (activation.sum(axis=1, keepdims=True) + 1e-30)
    return np.einsum("bpjd,bpj->bjd", pose, weights).reshape(len(pose), -1)


def pose_following(changes: np.ndarray, moves: np.ndarray) -> float:
    """The share of the variance in the images' affine `moves` that the poses' `changes` tell.

    It is of a linear model, fitted to half of the images and scored on the others.
    """
    from sklearn.linear_model import RidgeCV

    half, scaled = len(moves) // 2, changes / (changes.std(axis=0) + 1e-9)
    model = RidgeCV(np.geomspace(0.1, 1e4, 11)).fit(scaled[:half], moves[:half])
    return max(0.0, float(model.score(scaled[half:], moves[half:])))


def routing_verdict(layers: dict[str, dict[str, float]], winner: float, classes: int) -> str:
    *_, last = layers.values()
    share = f"the predicted class gets {winner:.0%} of the last layer's assignments, where an even "
    share += f"share is {1 / classes:.0%}"
    if max(x["from_uniform"] for x in layers.values()) < _LEAST_EFFECT:
        return "Routing DOES NOTHING: the assignments of every layer are all but uniform."
    if max(x["by_image"] for x in layers.values()) < _LEAST_EFFECT:
        return "Routing IS FIXED: its assignments are all but the same for every image."
    if winner < 0.9 / classes:
        return f"Routing RUNS BACKWARDS: {share}."
    if last["by_image"] < _LEAST_EFFECT or winner < 1.2 / classes:
        return f"Routing follows the image, but HARDLY PICKS THE CLASS: {share}."
    return f"Routing works: it follows the image, and {share}."
