"""Small matrix capsules on smallNORB, with our normalised poses.

The variant `:plain` has poses as the paper has them, and 2 iterations. The controls are
`:one_iteration`, which does not route; `:pooled`, with pooling in place of capsules; and `:cnn`,
the paper's baseline.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_smallnorb
from scae_jax.configs._matrix_capsules import varied


def get_config(variant: str = "") -> ConfigDict:
    config = em_smallnorb.get_config("small")
    config.steps = 5000
    config.evaluation.crops_per_side = 1
    return varied(config, variant)
