"""An SCAE that finds SVHN's digits without labels, in a few minutes on a CPU.

    scae-jax train --config=configs/svhn.py            # our recipe
    scae-jax train --config=configs/svhn.py:paper      # the model as the paper has it
    scae-jax train --config=configs/svhn.py:authors    # as the authors' code has it

Our recipe departs from the paper in these ways:
- The parts draw the ink of a foreground, which is inferred for each image, and not its Sobel edges.
- There are 16 small parts, which start spread over the image. Muon trains their encoder.
- There is no Set Transformer and no sparsity loss. Each image has one object, whose class comes
  from a graph of nearest neighbours.
- Objects also read the edges under each part and on a fixed grid, and the parts' colours.

The variants `:plain`, `:poses` and `:control` are those of `custom.py`.

The paper reports LIN-MATCH 55.33% and LIN-PRED 67.27% after 300,000 steps. The rate and the loss
weights of `:paper` and `:authors` could not be checked against a source: they are a starting point.
"""

from ml_collections import ConfigDict

from scae_jax.configs._scaes import CONTROLS, scae
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    words = Variant.parse(variant, "ours", "plain", "paper", "authors", *CONTROLS)
    config = scae(words)
    config.data.name = "svhn"
    return _published(config, words.method) if words.method in ("paper", "authors") else config


def _published(config: ConfigDict, method: str) -> ConfigDict:
    config.checkpoint_every = 500
    config.optimizer.learning_rate = 1e-4
    config.model.parts.update(
        count=24, template_size=14, strides=(1, 1, 2, 2), alpha="tied", target="sobel"
    )
    config.model.encoder.update(heads=2, hidden=64, out=128)
    config.model.objects.count = 32
    config.loss.update(part_likelihood=2.56, prior_within=0.22, prior_between=0.1)
    config.loss.update(posterior_within=8.62, posterior_between=0.26)
    if method == "paper":
        config.model.normalize_mixture = True
    else:
        config.model.parts.update(pooling="released", alpha="learned")
        config.model.encoder.presence = "released"
    return config
