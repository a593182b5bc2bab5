"""The SCAEs that several configs start from."""

from ml_collections import ConfigDict

from scae_jax import InputError
from scae_jax.configs import defaults
from scae_jax.configs._variants import Variant

CONTROLS = "poses", "control"


def scae(variant: Variant) -> ConfigDict:
    """With our objects; or `plain`. Any other method gets the paper's sizes, to be changed."""
    if variant.method in ("", "ours"):
        return with_our_objects(variant.control)
    if variant.control:
        raise InputError(
            f"{variant.control!r} goes with our objects, as in :ours_{variant.control}."
        )
    return small_scae() if variant.method == "plain" else defaults("scae")


def with_our_objects(control: str, task: str = "whole_scae") -> ConfigDict:
    config = defaults(task)
    config.update(steps=1500, batch_size=64)
    config.optimizer.update(name="muon", muon_stages=("part_encoder",), learning_rate=3e-3)
    config.optimizer.update(schedule="cosine", warmup_steps=100, template_boost=7.0)
    if control == "poses":
        config.model.objects.update(cues=("poses",), colour=0.0)
    if control == "control":  # Nothing reads the parts, so they need no training.
        config.update(steps=1)
        config.model.objects.update(cues=("outline", "middle", "flanks", "grain"))
    return config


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
