"""What a matrix capsule model's score is measured against."""

from ml_collections import ConfigDict

from scae_jax.configs import _check_variant, cnn_smallnorb


def classifier_variant(capsules: ConfigDict, variant: str) -> ConfigDict:
    _check_variant(variant, "plain", "one_iteration", "cnn")
    if variant == "cnn":
        cnn = cnn_smallnorb.get_config()
        same = ("steps", "batch_size", "eval_every", "data", "evaluation")
        cnn.update({name: capsules[name] for name in same})
        cnn.model.local_contrast = capsules.model.local_contrast
        return cnn
    if variant == "plain":
        capsules.model.routing.update(normalize_poses=False, iterations=2)
    if variant == "one_iteration":
        capsules.model.routing.iterations = 1
    return capsules
