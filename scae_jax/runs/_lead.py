"""Silences every host but the one that keeps a run's folder."""

import logging
import os
import sys
from pathlib import Path

from scae_jax.training import _hosts as hosts


def silence_all_but_lead() -> None:
    sys.stdout.flush()
    sys.stdout = sys.__stdout__ if hosts.is_lead() else Path(os.devnull).open("w")  # noqa: SIM115
    logging.getLogger("scae_jax").setLevel(logging.INFO if hosts.is_lead() else logging.ERROR)
