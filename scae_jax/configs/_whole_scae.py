"""Our object stage, which several configs start from."""

from ml_collections import ConfigDict

from scae_jax.configs import defaults

VARIANTS = "poses", "control"


def whole_scae(variant: str) -> ConfigDict:
    config = defaults("whole_scae")
    config.update(steps=2000, batch_size=64, eval_every=1000)
    config.optimizer.update(name="muon", muon_stages=("part_encoder",), learning_rate=3e-3)
    config.optimizer.update(schedule="cosine", warmup_steps=100, template_boost=7.0)
    if variant == "poses":
        config.model.objects.update(cues=("poses",), colour=0.0)
    if variant == "control":  # Nothing reads the parts, so they need no training.
        config.update(steps=1)
        config.model.objects.update(cues=("outline",), colour=0.0)
    return config
