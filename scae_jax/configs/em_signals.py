"""Matrix capsules that classify your own signals, such as vibrations or heartbeats.

`data.path` holds [N, length] or [N, length, channels], as arrays or as a table's rows. The stem is
ours: residual and of one dimension, as the capsules' windows are. The variants are those of
`em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs._matrix_capsules import residual_recipe, varied


def get_config(variant: str = "") -> ConfigDict:
    config = residual_recipe(steps=800)
    config.data.update(example="signal", slide=0.05, noise=0.1, spared=0.5, balance=0.5)
    config.model.update(conv_types=(16,), conv_strides=(2,), dropout=0.2)
    config.model.residual.update(grid=20, spectrum=True)
    return varied(config, variant)
