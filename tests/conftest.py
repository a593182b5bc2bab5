import os
from pathlib import Path

import jax
import numpy as np
import pytest

from tests import offline

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
offline.forbid_other_hosts()


def _folder(variable, holds):
    if not os.environ.get(variable):
        pytest.skip(f"needs {holds}: set {variable}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_data():
    return _folder("SCAE_DATA_DIR", "the real data sets")


@pytest.fixture(scope="session")
def recorded():
    """Opens what a published code computed, as (arrays in, settings, everything)."""
    folder = _folder("SCAE_REFERENCE_DIR", "recorded outputs of the published codes")

    def read(name):
        with np.load(folder / f"{name}.npz") as file:
            everything = dict(file)
        inputs = {key[3:]: value for key, value in everything.items() if key.startswith("in.")}
        arrays = {k: v for k, v in inputs.items() if v.ndim or f"grad.{k}" in everything}
        return arrays, {k: v.item() for k, v in inputs.items() if k not in arrays}, everything

    return read


@pytest.fixture(scope="session", autouse=True)
def _compilation_cache_for_commands(tmp_path_factory):
    """Child processes compile the same few programs many times."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield
