"""Settings for users' own images, which the config files and the estimators share."""

from typing import Any

CLUSTERING: dict[str, Any] = {
    "task": "scae",
    "steps": 5000,
    "batch_size": 64,
    "eval_every": 0,
    "data": {"name": "custom", "invert": "auto"},
    "optimizer": {
        "name": "adam",
        "learning_rate": 2e-3,
        "schedule": "cosine",
        "warmup_steps": 100,
        "template_boost": 10.0,
    },
    "model": {
        "parts": {"count": 16, "channels": 32},
        "encoder": {"blocks": 1, "out": 32},
        "objects": {"count": 16, "features": 16, "hidden": 32},
    },
    # In a short run, a strong part likelihood spreads every image over most of the objects.
    "loss": {
        "part_likelihood": 0.1,
        "deformation": 1.0,
        "prior_within": 0.2,
        "prior_between": 0.03,
        "posterior_within": 3.0,
        "posterior_between": 3.0,
    },
    "evaluation": {"presence": "posterior"},
}

CLASSIFYING: dict[str, Any] = {
    "task": "em_capsules",
    "steps": 2000,
    "batch_size": 32,
    "eval_every": 0,
    "checkpoint_every": 500,
    "data": {"name": "custom", "standardize": True, "max_shift": 2},
    "optimizer": {"name": "adam", "learning_rate": 0.01, "schedule": "cosine", "clip_norm": 1.0},
    "model": {"channels": 64, "primary_types": 8, "conv_types": (16, 16)},
}
