"""A small SCAE with the paper's objective, which several configs start from."""

from ml_collections import ConfigDict

from scae_jax.configs import defaults


def small_scae() -> ConfigDict:
    config = defaults("scae")
    config.update(steps=5000, batch_size=64, eval_every=1000)
    config.optimizer.update(name="adam", learning_rate=2e-3, schedule="cosine", warmup_steps=100)
    config.optimizer.template_boost = 10.0
    config.model.parts.update(count=16, channels=32)
    config.model.encoder.update(blocks=1, out=32)
    config.model.objects.update(count=16, features=16, hidden=32)
    # In a short run, a strong part likelihood spreads every image over most of the objects.
    config.loss.update(part_likelihood=0.1, deformation=1.0, prior_within=0.2, prior_between=0.03)
    config.loss.update(posterior_within=3.0, posterior_between=3.0)
    config.evaluation.presence = "posterior"
    return config
