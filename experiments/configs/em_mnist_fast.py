"""Small matrix capsules on MNIST, with our normalised poses.

    python -m experiments.train --config=configs/em_mnist_fast.py

24 minutes on one core; test error 0.61%.
"""

from ml_collections import ConfigDict

from experiments.configs import em_mnist


def get_config() -> ConfigDict:
    config = em_mnist.get_config("small")
    config.steps = 4500
    return config
