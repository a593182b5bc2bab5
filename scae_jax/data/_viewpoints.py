"""The familiar and novel views of smallNORB in the matrix capsules paper."""

import numpy as np

from scae_jax._errors import InputError
from scae_jax.data._dataset import Split


def is_familiar(split: Split, viewpoints: str) -> np.ndarray:
    """Which examples have the azimuths 300 to 40 degrees, or the three lowest elevations."""
    if viewpoints not in split.attributes:
        raise InputError(f"data.viewpoints={viewpoints!r} needs smallNORB. Set it to 'all'.")
    degrees = split.attributes[viewpoints]
    return (degrees <= 40) | (degrees >= 300)
