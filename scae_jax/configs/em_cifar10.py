"""Matrix capsules with EM routing on CIFAR-10.

The variants are those of `em_smallnorb.py`. The paper reports a test error of 11.9%.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_smallnorb


def get_config(variant: str = "") -> ConfigDict:
    config = em_smallnorb.get_config(variant)
    config.data.update(name="cifar10", canvas=0, max_shift=4)
    if "small" not in variant and config.task != "cnn":
        config.model.channels = 256
    return config
