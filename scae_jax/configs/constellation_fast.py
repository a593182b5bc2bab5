"""Constellations, with poses found by agreement between points: our extension."""

from ml_collections import ConfigDict

from scae_jax.configs import constellation, for_task


def get_config() -> ConfigDict:
    config = for_task(constellation.get_config(), "extended_constellation")
    config.update(search_shapes=12, steps=1000, batch_size=16)
    config.update(log_every=50, eval_every=100, checkpoint_every=500)
    config.optimizer.update(name="adam", learning_rate=0.03, schedule="cosine")
    return config
