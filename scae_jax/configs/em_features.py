"""Primary and class capsules alone, on features that another network has computed.

`data.path` holds [N, H, W, C], [N, positions, C] or [N, C]. To begin from images, set
`model.backbone` in `em_custom.py`. The variants are those of `em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs._matrix_capsules import residual_recipe, varied


def get_config(variant: str = "") -> ConfigDict:
    config = residual_recipe(steps=2000)
    config.data.example = "features"
    config.model.update(stem_kind="none", conv_types=(), dropout=0.25)
    return varied(config, variant)
