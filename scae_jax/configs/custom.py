"""An SCAE that clusters your own images. Labels, if there are any, only score it.

    python -m experiments.train --config=configs/custom.py --config.data.path=PATH

PATH is a folder of images, a CSV that lists them, or a .npy or .npz file. The objects are our
extension. In the variant `:poses` they read only the parts' poses, and in `:control` only the
cues that need no parts. `:plain` is a small SCAE with the paper's objective.
"""

from ml_collections import ConfigDict

from scae_jax.configs._scaes import CONTROLS, scae
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    config = scae(Variant.parse(variant, "ours", "plain", *CONTROLS))
    config.data.update(name="custom", invert="auto")
    return config
