"""The variants that the configs of matrix capsules share."""

from ml_collections import ConfigDict

from scae_jax.configs import defaults, for_task
from scae_jax.configs._variants import Variant

VARIANTS = "plain", "one_iteration", "pooled", "cnn"


def varied(config: ConfigDict, variant: Variant) -> ConfigDict:
    if variant.method == "plain":
        if config.task != "em_capsules":
            papers, usual = defaults("em_capsules").model, defaults(config.task).model
            config.model.update({name: x for name, x in usual.items() if name not in papers})
            config = for_task(config, "em_capsules")
        config.model.routing.update(normalize_poses=False, iterations=2)  # 3 learn far more slowly.
    if variant.control == "one_iteration":
        config.model.get("routing", config.model).iterations = 1
    if variant.control == "pooled":
        return for_task(config, "pooled")
    return _cnn_for(config) if variant.control == "cnn" else config


def _cnn_for(capsules: ConfigDict) -> ConfigDict:
    """The paper's baseline, on the same images for as long."""
    contrast = capsules.model.get("local_contrast")
    cnn = defaults("extended_cnn" if contrast else "cnn")
    cnn.update(
        {x: capsules[x] for x in ("steps", "batch_size", "eval_every", "data", "evaluation")}
    )
    cnn.optimizer.update(name="adam", learning_rate=1e-3, schedule="cosine")
    if contrast:
        cnn.model.local_contrast = contrast
    return cnn
