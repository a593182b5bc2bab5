"""A small SCAE with our consistency extension, on MNIST digits shifted on a 40x40 canvas.

    python -m experiments.train --config=configs/mnist_fast.py

The variant `:control` keeps the extension, without the SCAE's losses.
"""

from ml_collections import ConfigDict

from scae_jax.configs._scaes import small_scae
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    config = small_scae("extended_scae")
    config.steps = 16_000
    config.data.update(name="mnist", canvas=40, max_shift=6, validation_size=10_000)
    config.model.parts.channels = 64
    config.model.encoder.hidden = 32
    config.model.objects.count = 10
    config.evaluation.update(presence="prior", untrained_baseline=True, affine=True)
    config.consistency.update(contrast=60.0, group_every=6000)
    config.consistency.update(pixels=1.0, settling=50, least_support=0.7)
    config.consistency.distortion.shift = 6.0
    if Variant.parse(variant, "control").control:
        config.loss.update(dict.fromkeys(config.loss, 0.0))
    return config
