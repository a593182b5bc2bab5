"""Finds, counts and segments the objects of your own scenes. It is our extension.

It reads `data.path` as custom.py does, without shrinking. Boxes and masks only score the run.
In the variant `:control`, the objects read only the cues that need no parts.
"""

from ml_collections import ConfigDict

from scae_jax.configs._scaes import with_our_objects
from scae_jax.configs._variants import Variant


def get_config(variant: str = "") -> ConfigDict:
    config = with_our_objects(Variant.parse(variant, "control").control, "multi_object")
    config.data.update(name="custom", invert="auto", full_size=True, label_column="none")
    return config
