import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from tests import offline

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
offline.forbid_other_hosts()

ACCELERATORS = ("gpu", "tpu")
WITH_ACCELERATORS = [Path(__file__).parent / name for name in ("kernels", "ops")]


def pytest_configure(config):
    """Only `-m gpu` and `-m tpu` open an accelerator. Child processes inherit all of this."""
    if config.option.markexpr in ACCELERATORS:
        return
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax.config.update("jax_platforms", "cpu")
    if "XLA_FLAGS" not in os.environ:
        os.environ["XLA_FLAGS"] = _flags_for_quick_compiling()


def _flags_for_quick_compiling():
    """Tests spend their time compiling. XLA aborts at a flag that it lacks, so a child tries it."""
    usual = "--xla_backend_optimization_level=0"
    quicker = f"{usual} --xla_cpu_use_fusion_emitters=false"
    trial = [sys.executable, "-c", "import jax; jax.numpy.ones(2) + 1"]
    result = subprocess.run(trial, env=os.environ | {"XLA_FLAGS": quicker}, capture_output=True)
    return usual if result.returncode or result.stderr else quicker


def pytest_ignore_collect(collection_path, config):
    """A machine with an accelerator need not have all that the other tests import."""
    if config.option.markexpr in ACCELERATORS and collection_path.is_file():
        return not any(map(collection_path.is_relative_to, WITH_ACCELERATORS)) or None
    return None


def pytest_itemcollected(item):
    if any(map(item.get_closest_marker, ACCELERATORS)):
        assert any(map(item.path.is_relative_to, WITH_ACCELERATORS)), f"{item} would never run."


def pytest_runtest_setup(item):
    for platform in ACCELERATORS:
        if item.get_closest_marker(platform) and jax.default_backend() != platform:
            pytest.skip(f"needs a {platform.upper()}, and `-m {platform}`")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SCAE_DATA_DIR"):
        pytest.skip("needs the real data sets: set SCAE_DATA_DIR")
    return Path(os.environ["SCAE_DATA_DIR"])


@pytest.fixture(scope="session")
def recorded():
    """Opens what a published code computed, as (arrays in, settings, everything)."""
    folder = Path(__file__).parent / "recorded"

    def read(name):
        with np.load(folder / f"{name}.npz") as file:
            everything = dict(file)
        inputs = {key[3:]: value for key, value in everything.items() if key.startswith("in.")}
        arrays = {k: v for k, v in inputs.items() if v.ndim or f"grad.{k}" in everything}
        return arrays, {k: v.item() for k, v in inputs.items() if k not in arrays}, everything

    return read


@pytest.fixture(scope="session", autouse=True)
def _compilation_cache(tmp_path_factory, worker_id):
    """Tests and their child processes compile the same few programs many times."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base if worker_id == "master" else base.parent) / "compiled")
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", folder)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
        patch.setenv("SCAE_KERNEL_CACHE_DIR", f"{folder}_kernels")
        patch.setenv("SCAE_BASELINE_CACHE_DIR", f"{folder}_baselines")
        yield


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
