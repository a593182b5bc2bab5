import functools

import jax
import pytest

from scae_jax.kernels.cpu.native import call, runtime
from tests.helpers import assert_close
from tests.ops import test_vote_sums as sums
from tests.ops.test_em_routing import compiled, inputs, value_and_gradients


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("shapes", "settings"),
    [
        ({"grid": (4, 5), "parents": 27, "batch": 37}, {"stride": 1}),
        pytest.param({"window": (), "parents": 16, "size": 16}, {}, marks=pytest.mark.slow),
    ],
)
def test_both_widths_of_vector_on_any_processor(wide, shapes, settings, monkeypatch):
    monkeypatch.setattr(runtime, "has_wide_vectors", lambda: wide)
    monkeypatch.setattr(call, "_target", call._target.__wrapped__)
    arrays = inputs(**shapes)
    function = functools.partial(value_and_gradients, implementation="cpu", **settings)
    assert_close(jax.jit(function)(arrays), compiled("reference", **settings)(arrays), 1e-3)


@pytest.mark.parametrize("wide", [False, True])
def test_the_sums_with_both_widths_of_vector(wide, monkeypatch):
    monkeypatch.setattr(runtime, "has_wide_vectors", lambda: wide)
    monkeypatch.setattr(call, "_target", call._target.__wrapped__)
    arrays = sums.with_shifts(sums.inputs(parents=27))
    assert_close(sums.run("cpu", arrays), sums.run("reference", arrays))
