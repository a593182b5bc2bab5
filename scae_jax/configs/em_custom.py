"""Small matrix capsules that classify your own images.

    python -m experiments.train --config=configs/em_custom.py --config.data.path=PATH

PATH is a folder with one sub-folder for each class, a CSV of files and labels, or a .npz file.
It goes beyond the paper, with normalised poses and features, evened contrast, two more
convolutions, dropout and distorted images. The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs._matrix_capsules import VARIANTS, residual_recipe, varied
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    config = residual_recipe(steps=3000)
    config.data.update(max_shift=2, erase=0.3)
    config.data.distortion.update(rotation=5.0, scale=0.08, aspect=0.08, shear=0.05, elastic=0.8)
    config.model.update(stem_kind="plain", extra_convolutions=2, conv_types=(16,), dropout=0.25)
    config.model.update(resolution=48, local_contrast=3.0, tones=True)
    return varied(config, Variant.parse(variant, *VARIANTS))
