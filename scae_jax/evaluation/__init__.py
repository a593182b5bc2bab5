"""Scores of what a model found, against labels that it never saw."""

from scae_jax.evaluation._attacks import gradient_sign_attack
from scae_jax.evaluation._clustering import lin_match, lin_pred, matched_accuracy
from scae_jax.evaluation._graph import Links
from scae_jax.evaluation._segmentation import segmentation_error
from scae_jax.evaluation._turning import turns_and_mirrors

__all__ = [
    "Links",
    "gradient_sign_attack",
    "lin_match",
    "lin_pred",
    "matched_accuracy",
    "segmentation_error",
    "turns_and_mirrors",
]
