"""The CNN that the matrix capsules paper compares with, on smallNORB. 4.2M parameters.

The paper reports a test error of 5.2%. The optimizer and the length of the run are our choice.
"""

from ml_collections import ConfigDict

from scae_jax.configs import em_smallnorb


def get_config() -> ConfigDict:
    return em_smallnorb.get_config("cnn")
