"""Small matrix capsules on MNIST, with our normalised poses.

The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_mnist
from scae_jax.configs._matrix_capsules import varied


def get_config(variant: str = "") -> ConfigDict:
    config = em_mnist.get_config("small")
    config.steps = 4500
    return varied(config, variant)
