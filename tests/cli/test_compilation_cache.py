from pathlib import Path

from tests.helpers import finish, start

PROGRAM = """
import pathlib, pkgutil, jax, platformdirs, scae_jax.ops
from scae_jax.cli import run_command

for module in pkgutil.walk_packages(scae_jax.kernels.__path__, "scae_jax.kernels."):
    __import__(module.name)
jax.config.update("jax_num_cpu_devices", 3)  # Refused if an import has compiled anything.
jax.numpy.ones(2) + 1
platformdirs.user_cache_path = lambda _: pathlib.Path("cache")
run_command(lambda _: print(jax.jit(lambda x: 3 * x)(1)))
"""


def test_imports_compile_nothing_and_a_command_caches_whatever_came_before_it(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    finish(start("-c", PROGRAM))
    assert list(Path("cache/compiled").glob("*lambda*"))
