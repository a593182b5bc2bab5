"""Small matrix capsules on MNIST."""

from ml_collections import ConfigDict

from experiments.configs import em_mnist


def get_config() -> ConfigDict:
    config = em_mnist.get_config("small")
    config.steps = 4500
    return config
