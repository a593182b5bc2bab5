"""The network of `em_routings.py`, trained on shifted digits and scored on affine changes of them.

    scae-jax sweep --config=configs/em_routings_affine.py --controls pooled --grid \\
        model.routing.kind uniform em dynamic self variational inverted_attention heinsen

The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import defaults, em_routings
from scae_jax.configs._matrix_capsules import varied


def get_config(variant: str = "") -> ConfigDict:
    config = em_routings.get_config()
    config.data = defaults(config.task).data  # Any distortion would teach what is to be tested.
    config.data.update(name="mnist", canvas=40, max_shift=6)
    config.model.local_contrast = 0.0
    config.evaluation.affine = True
    return varied(config, variant)
