"""Matrix capsules with EM routing on smallNORB.

    python -m experiments.train --config=configs/em_smallnorb.py         # 316,650 parameters
    python -m experiments.train --config=configs/em_smallnorb.py:small   # 68,618

The paper reports test errors of 1.8% and 2.2%.
"""

from ml_collections import ConfigDict

from experiments.configs import _check_variant, defaults


def get_config(variant: str = "") -> ConfigDict:
    _check_variant(variant, "small")
    config = defaults("em_capsules")
    config.update(batch_size=64, eval_every=2000)
    config.data.update(
        name="smallnorb", canvas=32, max_shift=8, standardize=True, brightness=0.3, contrast=0.3
    )
    config.optimizer.update(
        name="adam", learning_rate=3e-3, schedule="exponential", weight_decay=2e-7
    )
    config.evaluation.crops_per_side = 2
    if variant == "small":
        config.model.update(channels=64, primary_types=8, conv_types=(16, 16))
    return config
