"""A small SCAE, by the paper's objective, on the 5,000 digits that ship in the package.

    python -m experiments.train --config=configs/quickstart.py

It takes about three minutes on 2 cores: enough to find strokes, not to match the paper.
"""

from ml_collections import ConfigDict

from scae_jax.configs._small_scae import small_scae


def get_config() -> ConfigDict:
    config = small_scae()
    config.update(steps=4000, eval_every=0)
    config.data.update(name="digits", invert="no")
    config.evaluation.untrained_baseline = True
    return config
