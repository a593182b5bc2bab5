"""Small matrix capsules on smallNORB, with normalised poses and features, and distorted images.

The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_smallnorb, for_task
from scae_jax.configs._matrix_capsules import varied


def get_config(variant: str = "") -> ConfigDict:
    config = for_task(em_smallnorb.get_config("small"), "extended_em_capsules")
    config.update(steps=10_000, eval_every=1000)
    config.optimizer.update(weight_decay=0.0, decoupled_decay=0.05)
    config.model.update(local_contrast=3.0, norm_groups=64)
    config.data.max_shift = 5
    # The test set's toys are other ones, so each training toy stands for many shapes.
    config.data.distortion.update(rotation=6.0, scale=0.12, aspect=0.15, shear=0.1, elastic=1.2)
    config.data.distortion.update(mirror=0.5, stereo=True)
    return varied(config, variant)
