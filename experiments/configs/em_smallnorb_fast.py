"""Small matrix capsules on smallNORB, with our normalised poses.

    python -m experiments.train --config=configs/em_smallnorb_fast.py

36 minutes on one core; test error 3.9%.
"""

from ml_collections import ConfigDict

from experiments.configs import em_smallnorb


def get_config() -> ConfigDict:
    config = em_smallnorb.get_config("small")
    config.steps = 5000
    config.evaluation.crops_per_side = 1
    return config
