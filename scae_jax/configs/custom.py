"""A small SCAE that clusters your own images. Labels, if there are any, only score it.

    python -m experiments.train --config=configs/custom.py --config.data.path=PATH

PATH is a folder of images, a CSV that lists them, or a .npy or .npz file.
It goes beyond the paper, with consistency and with parts that suit photographs. The variant
`:control` trains the same networks without the SCAE's losses, and `:plain` has no extension.
"""

from ml_collections import ConfigDict

from scae_jax.configs import _check_variant
from scae_jax.configs._small_scae import small_scae


def get_config(variant: str = "") -> ConfigDict:
    _check_variant(variant, "plain", "control")
    config = small_scae()
    if variant == "plain":
        return config
    config.update(steps=2000, eval_every=500)
    config.model.parts.update(count=12, channels=48, standardize=True, resolution=32)
    config.model.parts.update(transparent=True, background="smooth", anchored=True, sigma=0.0)
    config.model.encoder.hidden = 32
    config.loss.update(image_likelihood=0.3, part_likelihood=1.0)
    config.consistency.update(contrast=200.0, temperature=0.25, groupings=1, least_support=0.6)
    config.consistency.update(agreement=20.0, membership=30.0)
    config.consistency.distortion.update(scale=0.35, shear=0.2, shift=4.0, elastic=0.7)
    config.consistency.distortion.update(thickness=0.0, blur=1.0, color=1.0, invert=0.4)
    config.evaluation.presence = "prior"
    if variant == "control":
        config.loss.update(dict.fromkeys(config.loss, 0.0))
    return config
