"""Small matrix capsules that name both of two overlapping MNIST digits.

It has our stem of five convolutions and a decoder, and learns by cross-entropy. The variants are
those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import defaults
from scae_jax.configs._matrix_capsules import varied


def get_config(variant: str = "") -> ConfigDict:
    config = defaults("extended_em_capsules")
    config.update(steps=10_000, batch_size=32, eval_every=1000)
    config.data.update(name="two_digits", standardize=True, max_shift=2)
    config.optimizer.update(name="adam", learning_rate=4e-3, schedule="cosine", clip_norm=1.0)
    config.model.update(channels=64, extra_convolutions=4, norm_groups=8, resolution=48)
    config.model.update(primary_types=8, conv_types=(16,), decoder=256)
    config.loss.kind = "cross_entropy"
    return varied(config, variant)
