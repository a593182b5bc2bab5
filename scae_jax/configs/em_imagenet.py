"""Matrix capsules on a residual stem, at ImageNet's size: 224 pixels, and up to 1,000 classes.

`data.path` is a folder such as ImageNet's, with train/ and val/ and a folder for each class. Its
files are streamed. `:small` is narrow, takes 128 pixels, and suits a CPU. The other variants are
those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs._matrix_capsules import VARIANTS, residual_recipe, varied
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    words, config = Variant.parse(variant, "small", *VARIANTS), residual_recipe(steps=112_600)
    # One step's images are already hundreds of megabytes.
    config.update(batch_size=1024, steps_per_dispatch=1, eval_every=2500, precision="bfloat16")
    config.data.update(stream=True, image_size=256, canvas=224, max_shift=16)
    config.data.update(brightness=0.05, contrast=0.2, erase=0.4, spared=0.3, spared_stay=True)
    config.data.distortion.update(scale=0.25, aspect=0.15, mirror=0.25)
    config.optimizer.update(learning_rate=2e-3, warmup_steps=5000, decoupled_decay=0.05)
    config.model.update(channels=512, primary_types=32, conv_types=(32,), conv_strides=(1,))
    config.model.residual.update(blocks=2, grid=7, narrowest=64)
    if words.size:
        config.update(steps=4000, batch_size=32, eval_every=0, precision="float32")
        config.data.update(image_size=144, canvas=128, max_shift=8)
        config.optimizer.update(learning_rate=4e-3, warmup_steps=100, decoupled_decay=0.1)
        config.model.update(channels=128, primary_types=8, conv_types=(16,), conv_strides=(2,))
        config.model.residual.update(blocks=1, grid=8, narrowest=32)
    return varied(config, words)
