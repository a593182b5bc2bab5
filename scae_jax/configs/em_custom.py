"""Small matrix capsules that classify your own images.

`data.path` is a folder with one sub-folder for each class, a CSV of files and labels, or a .npz
file. It goes beyond the paper, with normalised poses, a residual stem, evened contrast and
distorted images. `--config.model.backbone=facebook/dinov2-small` puts a pretrained network in place
of that stem. The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs._matrix_capsules import residual_recipe, varied


def get_config(variant: str = "") -> ConfigDict:
    config = residual_recipe(steps=4000)
    config.data.update(max_shift=2, erase=0.5, gamma=0.5, spared=0.15)
    config.data.distortion.update(rotation=8.0, scale=0.15, aspect=0.12, shear=0.08, elastic=1.0)
    config.data.distortion.update(color=1.0, invert=0.4, mirror=0.2)
    config.model.update(resolution=48, local_contrast=3.0, tones=True, dropout=0.1)
    config.model.update(conv_types=(16,), conv_strides=(1,), residual={"grid": 6})
    return varied(config, variant)
