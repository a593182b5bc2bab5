"""SCAE on CIFAR-10, reconstructing edges.

The paper reports LIN-MATCH 25.01% and LIN-PRED 33.48% after 300,000 steps. The rate and the loss
weights here could not be checked against a source: they are a starting point.
"""

from ml_collections import ConfigDict

from scae_jax.configs import svhn


def get_config() -> ConfigDict:
    config = svhn.get_config("paper")
    config.model.normalize_mixture = False
    config.data.name = "cifar10"
    config.model.parts.count = 32
    config.model.objects.count = 64
    config.loss.update(
        part_likelihood=2.075, prior_within=0.17, posterior_within=1.39, posterior_between=7.32
    )
    return config
