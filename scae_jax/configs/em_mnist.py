"""Matrix capsules with EM routing on MNIST.

    scae-jax train --config=configs/em_mnist.py
    scae-jax train --config=configs/em_mnist.py:small

The variants are those of `em_smallnorb.py`. The paper reports a test error of 0.44%.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_smallnorb


def get_config(variant: str = "") -> ConfigDict:
    config = em_smallnorb.get_config(variant)
    config.data.update(name="mnist", canvas=0, max_shift=2, brightness=0.0, contrast=0.0)
    if "small" in variant and config.steps < 300_000:  # The papers' recipes keep their length.
        config.steps = 1000
    config.evaluation.crops_per_side = 1
    return config
