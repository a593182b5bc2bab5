"""The constellation autoencoder, on examples made as it trains.

    scae-jax train --config=configs/constellation.py         # the released recipe
    scae-jax train --config=configs/constellation.py:small   # minutes on a CPU

The paper reports a segmentation error of 2.8% at best, and 26% for its baseline, which the variants
`:baseline` and `:small_baseline` train.
"""

from ml_collections import ConfigDict

from scae_jax.configs import defaults
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    words = Variant.parse(variant, "small", "baseline")
    config = defaults("constellation")
    config.update(batch_size=32, log_every=500, eval_every=10_000, checkpoint_every=10_000)
    config.optimizer.learning_rate = 1e-4
    # The released code takes this sparsity on a mask of 0 and 1, where it has no gradient.
    config.loss.update(prior_within=0.0, prior_between=0.0)
    config.model.baseline = bool(words.control)
    if words.size:
        config.update(steps=10_000, batch_size=96, eval_every=1000, checkpoint_every=2000)
        config.optimizer.update(learning_rate=2e-4, schedule="cosine")
        config.model.encoder.update(hidden=32, heads=2)
        config.model.objects.hidden = 64
    return config
