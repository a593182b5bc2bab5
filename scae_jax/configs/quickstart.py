"""The recipe of `custom.py`, with its variants, on the 5,000 digits that ship in the package."""

from ml_collections import ConfigDict

from scae_jax.configs import custom


def get_config(variant: str = "") -> ConfigDict:
    config = custom.get_config(variant)
    config.eval_every = 0
    config.data.update(name="digits", invert="no")
    if config.task == "scae":
        config.steps = 4000
        config.evaluation.untrained_baseline = True
    return config
