"""Small matrix capsules that name both of two overlapping MNIST digits.

    python -m experiments.train --config=configs/em_two_digits.py

The model is that of `em_custom.py`, with a decoder, two more convolutions and one layer of capsules
less. It learns by cross-entropy, without evened contrast and dropout. The variants are those of
`em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_custom
from scae_jax.configs._matrix_capsules import VARIANTS, varied
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    config = em_custom.get_config()
    config.update(steps=10_000, eval_every=1000, checkpoint_every=1000)
    config.data.update(name="two_digits", brightness=0.0, contrast=0.0, gamma=0.0, erase=0.0)
    config.data.distortion.update(rotation=0.0, scale=0.0, aspect=0.0, shear=0.0, elastic=0.0)
    config.optimizer.decoupled_decay = 0.0
    config.model.update(decoder=256, local_contrast=0.0, dropout=0.0)
    config.model.update(extra_convolutions=4, conv_types=(16,))
    config.loss.kind = "cross_entropy"
    return varied(config, Variant.parse(variant, *VARIANTS))
