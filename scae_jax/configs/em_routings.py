"""One small network on smallNORB, in which to compare routings.

    scae-jax sweep --config=configs/em_routings.py --controls pooled --grid \\
        model.routing.kind uniform em dynamic self variational inverted_attention heinsen

It has our stem, which halves the grid. All learn by cross-entropy. The variants are those of
`em_smallnorb_fast.py`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_smallnorb_long
from scae_jax.configs._matrix_capsules import varied


def get_config(variant: str = "") -> ConfigDict:
    config = em_smallnorb_long.get_config()
    config.update(steps=5000, batch_size=32, eval_every=0)
    config.optimizer.learning_rate = 4e-3
    config.model.update(extra_convolutions=2, norm_groups=8, primary_types=4, conv_types=(8,))
    config.loss.kind = "cross_entropy"
    config.evaluation.crops_per_side = 1
    return varied(config, variant)
