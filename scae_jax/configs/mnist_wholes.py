"""Our object stage, on MNIST digits shifted on a 40x40 canvas.

    python -m experiments.train --config=configs/mnist_wholes.py

It uses no contrast and no distortions. Its variants `:poses` and `:control` are
those of `custom.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import _check_variant
from scae_jax.configs._whole_scae import VARIANTS, whole_scae


def get_config(variant: str = "") -> ConfigDict:
    _check_variant(variant, *VARIANTS)
    config = whole_scae(variant)
    config.data.update(name="mnist", canvas=40, max_shift=6)
    config.evaluation.affine = True
    return config
