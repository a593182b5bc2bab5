"""Brings what earlier releases stored up to date."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from scae_jax.training._checkpoints import Arrays

# Each change to a shipped config: its task, and its fields' former and present values. A stored run
# keeps the former, so that its old command still resumes it. Add one whenever a config changes.
_CHANGES: list[tuple[str, dict[str, tuple[Any, Any]]]] = [
    ("constellation", {"loss.prior_within": (1.0, 0.0), "loss.prior_between": (1.0, 0.0)}),
    (
        "scae",  # custom.py
        {
            "consistency.agreement": (30.0, 20.0),
            "consistency.contrast": (0.0, 200.0),
            "consistency.distortion.blur": (0.0, 1.0),
            "consistency.distortion.color": (0.0, 1.0),
            "consistency.distortion.elastic": (1.0, 0.7),
            "consistency.distortion.invert": (0.0, 0.4),
            "consistency.distortion.scale": (0.2, 0.35),
            "consistency.distortion.shear": (0.3, 0.2),
            "consistency.distortion.shift": (2.0, 4.0),
            "consistency.distortion.thickness": (0.8, 0.0),
            "consistency.groupings": (0, 1),
            "consistency.least_support": (0.8, 0.6),
            "consistency.membership": (10.0, 30.0),
            "consistency.temperature": (0.4, 0.25),
            "evaluation.presence": ("posterior", "prior"),
            "loss.image_likelihood": (1.0, 0.3),
            "loss.part_likelihood": (0.1, 1.0),
            "model.encoder.hidden": (16, 32),
            "model.parts.anchored": (False, True),
            "model.parts.background": ("flat", "smooth"),
            "model.parts.channels": (32, 48),
            "model.parts.count": (16, 12),
            "model.parts.resolution": (0, 32),
            "model.parts.sigma": (1.0, 0.0),
            "model.parts.standardize": (False, True),
            "model.parts.transparent": (False, True),
            "steps": (5000, 2000),
        },
    ),
    (
        "em_capsules",  # em_custom.py
        {
            "data.brightness": (0.0, 0.3),
            "data.contrast": (0.0, 0.3),
            "data.curve_share": (0.0, 0.1),
            "data.distortion.aspect": (0.0, 0.08),
            "data.distortion.elastic": (0.0, 0.8),
            "data.distortion.rotation": (0.0, 5.0),
            "data.distortion.scale": (0.0, 0.08),
            "data.distortion.shear": (0.0, 0.05),
            "data.erase": (0.0, 0.5),
            "data.gamma": (0.0, 0.5),
            "model.dropout": (0.0, 0.25),
            "model.extra_convolutions": (0, 2),
            "model.local_contrast": (0.0, 3.0),
            "model.norm_groups": (0, 8),
            "model.resolution": (0, 48),
            "optimizer.decoupled_decay": (0.0, 0.2),
            "optimizer.learning_rate": (0.01, 0.004),
            "steps": (2000, 6000),
        },
    ),
]


def former_settings(
    stored: Mapping[str, Any], asked: Mapping[str, Any], named: Collection[str]
) -> dict[str, Any]:
    """The stored fields that differ only because a config changed. `named` ones were meant.

    It takes half of a change to recognise it. One field that happens to match is a user's own edit.
    """
    for task, change in _CHANGES:
        free = [name for name in change if name not in named]
        kept = {x: stored[x] for x in free if (stored.get(x), asked.get(x)) == change[x]}
        if task == asked["task"] and 2 * len(kept) >= len(free):
            return kept
    return {}


def migrate_checkpoint(arrays: Arrays, version: int) -> Arrays:
    """Version 1 kept each image's group as floats among the parameters."""
    if version > 1 or (groups := arrays.get("params.consistency_head.found")) is None:
        return arrays
    size = sum(x.size for name, x in arrays.items() if name.startswith("params."))
    migrated = {"task_state.groups": groups.astype(np.int32)}
    for name, array in arrays.items():
        if name.startswith("optimizer.") and array.shape == (size,):
            # It holds all parameters in the order of their names, and the groups came first.
            migrated[name] = array[groups.size :]
        elif array is not groups:
            migrated[name] = array
    return migrated
