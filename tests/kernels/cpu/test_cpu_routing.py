import functools

import jax
import pytest

from tests.helpers import assert_close
from tests.ops import test_vote_sums as sums
from tests.ops.test_em_routing import compiled, inputs, value_and_gradients


@pytest.mark.usefixtures("either_width")
@pytest.mark.parametrize(
    ("shapes", "settings"),
    [
        ({"grid": (4, 5), "parents": 27, "batch": 37}, {"stride": 1}),
        pytest.param({"window": (), "parents": 16, "size": 16}, {}, marks=pytest.mark.slow),
    ],
)
def test_both_widths_of_vector_on_any_processor(shapes, settings):
    arrays = inputs(**shapes)
    function = functools.partial(value_and_gradients, implementation="cpu", **settings)
    assert_close(jax.jit(function)(arrays), compiled("reference", **settings)(arrays), 1e-3)


@pytest.mark.usefixtures("either_width")
def test_the_sums_with_both_widths_of_vector():
    arrays = sums.with_shifts(sums.inputs(parents=27))
    assert_close(sums.run("cpu", arrays), sums.run("reference", arrays))
