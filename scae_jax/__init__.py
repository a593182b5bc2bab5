"""Capsule networks in JAX. Importing the package touches no device."""

import importlib
from types import ModuleType

from scae_jax._errors import InputError

__all__ = ["InputError", "data", "evaluation", "geometry", "models", "ops"]
__version__ = "0.1.0"


def __getattr__(name: str) -> ModuleType:
    """Imports submodules on first use, so that `ops` does not wait for scikit-learn."""
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
