"""Small matrix capsules that classify your own images.

    python -m experiments.train --config=configs/em_custom.py --config.data.path=PATH

PATH is a folder with one sub-folder for each class, a CSV of files and labels, or a .npz file.
It goes beyond the paper, with normalised poses and features, evened contrast, two more
convolutions, dropout and distorted images. The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import defaults
from scae_jax.configs._matrix_capsules import VARIANTS, varied
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    config = defaults("extended_em_capsules")
    config.update(steps=6000, batch_size=32, eval_every=500, checkpoint_every=500)
    config.data.update(name="custom", standardize=True, max_shift=2)
    config.data.update(brightness=0.3, contrast=0.3, gamma=0.5, erase=0.5)
    config.data.distortion.update(rotation=5.0, scale=0.08, aspect=0.08, shear=0.05, elastic=0.8)
    config.optimizer.update(name="adam", learning_rate=4e-3, schedule="cosine", clip_norm=1.0)
    config.optimizer.decoupled_decay = 0.2
    config.model.update(channels=64, primary_types=8, conv_types=(16, 16), dropout=0.25)
    config.model.update(extra_convolutions=2, norm_groups=8, resolution=48, local_contrast=3.0)
    return varied(config, Variant.parse(variant, *VARIANTS))
