"""Small matrix capsules that classify your own images.

    python -m experiments.train --config=configs/em_custom.py --config.data.path=PATH

PATH is a folder with one sub-folder for each class, a CSV of files and labels, or a .npz file.
"""

from ml_collections import ConfigDict

from experiments.configs import defaults
from scae_jax.tasks import _recipes


def get_config() -> ConfigDict:
    config = defaults("em_capsules")
    config.update(_recipes.CLASSIFYING)
    return config
