"""Matrix capsules with EM routing on smallNORB.

    scae-jax train --config=configs/em_smallnorb.py:small   # 68,618 parameters
    scae-jax train --config=configs/em_smallnorb.py         # 316,650

Both go beyond the paper: they normalise poses, and have a short schedule of our own. The variant
`:paper` is Gritzman's recipe for the paper's routing, with which he reports a
test error of 6.3%. `:authors` is the authors' released model, for which they report 1.8%.
`:plain` has poses as the paper has them, and 2 iterations. The controls are `:one_iteration`, which
does not route, and `:cnn`. These combine, as in `:small_paper` or `:small_one_iteration`.
"""

from ml_collections import ConfigDict

from scae_jax.configs import defaults
from scae_jax.configs._matrix_capsules import VARIANTS, varied
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    words = Variant.parse(variant, "small", "paper", "authors", *VARIANTS)
    config = defaults("em_authors" if words.method == "authors" else "em_capsules")
    config.update(steps=20_000, batch_size=64, eval_every=2000)
    config.data.update(
        name="smallnorb", canvas=32, max_shift=8, standardize=True, brightness=0.3, contrast=0.3
    )
    config.optimizer.update(
        name="adam", learning_rate=0.01, schedule="cosine", clip_norm=1.0, weight_decay=2e-7
    )
    config.evaluation.crops_per_side = 2
    if words.size:
        config.update(steps=2000, eval_every=0, checkpoint_every=500)
        config.model.update(channels=64, primary_types=8, conv_types=(16, 16))
    if words.method == "paper":
        config.update(steps=300_000, eval_every=2000)
        config.optimizer.update(learning_rate=3e-3, schedule="exponential", clip_norm=0.0)
        config.model.routing.update(
            normalize_poses=False, min_variance=5e-4, sharpness=1.0, weight_deviation=1.0
        )
    if words.method == "authors":
        config.steps = 300_000
        # They jitter the light and then standardise, which undoes it.
        config.data.update(standardize=False, standardize_crop=True, brightness=0.0, contrast=0.0)
        config.optimizer.update(name="tf_adam", schedule="exponential", weight_decay=0.0)
        # The rate that they gave on OpenReview. At their code's 0.01, training can collapse.
        config.optimizer.update(learning_rate=3e-3, clip_norm=0.0, clip_value=200.0)
    return varied(config, words)
