"""Matrix capsules that classify the pixels of a hyperspectral scene, or patches of many bands.

`data.path` holds a scene of [H, W, bands] with a map of labels, or patches of [N, H, W, bands]. The
stem is our residual one. The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs._matrix_capsules import residual_recipe, varied


def get_config(variant: str = "") -> ConfigDict:
    config = residual_recipe(steps=1200)
    config.data.update(example="bands", test_share=0.3, turns=True, spared=0.7)
    config.model.update(conv_types=(16,), residual={"grid": 12})
    return varied(config, variant)
