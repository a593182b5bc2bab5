import pytest

from scae_jax.kernels.cpu.native import call, runtime


@pytest.fixture(params=[False, True], ids=["narrow", "wide"])
def either_width(request, monkeypatch):
    """Kernels for vectors of each width, whatever this processor has."""
    monkeypatch.setattr(runtime, "has_wide_vectors", lambda: request.param)
    monkeypatch.setattr(call, "_target", call._target.__wrapped__)
