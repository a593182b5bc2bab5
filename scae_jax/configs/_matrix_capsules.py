"""The variants that the configs of matrix capsules share."""

from ml_collections import ConfigDict

from scae_jax.configs import defaults, for_task
from scae_jax.configs._variants import Variant

VARIANTS = "plain", "one_iteration", "pooled", "cnn"


def residual_recipe(steps: int) -> ConfigDict:
    """What the recipes for users' own data share."""
    config = defaults("extended_em_capsules")
    config.update(steps=steps, batch_size=32, eval_every=500, checkpoint_every=500)
    config.data.name = "custom"
    config.optimizer.update(name="muon", learning_rate=4e-3, schedule="cosine", warmup_steps=50)
    config.optimizer.update(clip_norm=1.0, decoupled_decay=0.1)
    config.model.update(stem_kind="residual", channels=64, norm_groups=8, primary_types=8)
    config.loss.kind = "cross_entropy"
    return config


def varied(config: ConfigDict, variant: Variant | str) -> ConfigDict:
    variant = Variant.parse(variant, *VARIANTS) if isinstance(variant, str) else variant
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
    cnn = defaults("cnn")
    cnn.update(
        {x: capsules[x] for x in ("steps", "batch_size", "eval_every", "data", "evaluation")}
    )
    cnn.optimizer.update(name="adam", learning_rate=1e-3, schedule="cosine")
    cnn.model.local_contrast = capsules.model.get("local_contrast", 0.0)
    return cnn
