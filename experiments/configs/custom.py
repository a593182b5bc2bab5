"""A small SCAE that clusters your own images. Labels, if there are any, only score it.

    python -m experiments.train --config=configs/custom.py --config.data.path=PATH

PATH is a folder of images, a CSV that lists them, or a .npy or .npz file.
"""

from ml_collections import ConfigDict

from experiments.configs import defaults
from scae_jax.tasks import _recipes


def get_config() -> ConfigDict:
    config = defaults("scae")
    config.update(_recipes.CLUSTERING)
    return config
