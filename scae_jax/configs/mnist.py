"""SCAE on MNIST digits shifted on a 40x40 canvas.

    scae-jax train --config=configs/mnist.py         # the authors' released script
    scae-jax train --config=configs/mnist.py:paper   # the model as the paper has it
    scae-jax train --config=configs/mnist.py:ours    # our objects, in minutes

The paper reports LIN-MATCH 98.7% and LIN-PRED 99.0% after 300,000 steps.
"""

from ml_collections import ConfigDict

from scae_jax.configs._scaes import CONTROLS, scae
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    words = Variant.parse(variant, "ours", "paper", "authors", *CONTROLS)
    config = scae(words._replace(method=words.method or "authors"))
    config.data.update(name="mnist", canvas=40, max_shift=6)
    if words.method == "ours":
        config.evaluation.affine = True
        return config
    if words.method == "paper":
        config.optimizer.learning_rate = 1e-5
        config.model.normalize_mixture = True
        return config

    config.optimizer.learning_rate = 3e-5
    config.model.parts.update(count=40, pooling="released")
    config.model.encoder.presence = "released"
    config.model.objects.count = 32
    config.loss.update(
        prior_within=2.0, prior_between=0.35, posterior_within=0.7, posterior_between=0.2
    )
    config.loss.prior_within_target = 4.3  # Their script passes it, though their code ignores it.
    return config
