"""Brings what earlier releases stored up to date."""

import numpy as np

from scae_jax.training._checkpoints import Arrays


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
