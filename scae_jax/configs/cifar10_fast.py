"""A small SCAE with our consistency extension, on CIFAR-10.

    python -m experiments.train --config=configs/cifar10_fast.py

The variants are those of `mnist_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import mnist_fast


def get_config(variant: str = "") -> ConfigDict:
    config = mnist_fast.get_config(variant)
    config.update(steps=4000, eval_every=500)
    config.data.update(name="cifar10", canvas=0, max_shift=0, validation_size=500)
    config.model.parts.update(count=12, standardize=True, alpha="tied", target="sobel")
    config.evaluation.affine = False
    if variant != "plain":
        config.consistency.update(contrast=200.0, temperature=0.3, pixels=0.0, settling=0)
        config.consistency.update(agreement=60.0, membership=30.0, least_support=0.6)
    config.consistency.group_every = 3000
    distortion = config.consistency.distortion
    distortion.update(rotation=12.0, scale=0.35, shear=0.2, shift=5.0, elastic=0.7, mirror=0.5)
    distortion.update(thickness=0.5, blur=0.7, color=1.0)
    return config
