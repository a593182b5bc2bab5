import re

import jax
import numpy as np
import pytest

from scae_jax.kernels.shapes import check_shapes


def test_sizes_are_returned_by_name():
    sizes = check_shapes(
        a=(np.ones((2, 3, 3, 4)), "B k k 4"), b=(None, "N"), c=(1.0, ""), d=(np.ones(2), "B")
    )
    assert sizes == {"B": 2, "k": 3}


@pytest.mark.parametrize(
    ("shape", "pattern", "message"),
    [
        ((3, 4), "B N", "must have shape [B, N] with B=2, not [3, 4]."),
        ((2,), "B N", "must have shape [B, N] with B=2, not [2]."),
        ((2, 4), "B", "must have shape [B] with B=2, not [2, 4]."),
        ((3, 4), "k k", "must have shape [k, k], not [3, 4]."),
        ((3,), "4", "must have shape [4], not [3]."),
        ((1,), "", "must have shape [], not [1]."),
        ((2, 0), "B N", "is empty: its shape is [2, 0]."),
    ],
)
def test_the_error_names_the_argument(shape, pattern, message):
    with pytest.raises(ValueError, match=re.escape(f"second {message}")):
        check_shapes(first=(np.ones(2), "B"), second=(np.ones(shape), pattern))


def test_a_batch_may_be_symbolic():
    @jax.jit
    def total(x, y):
        sizes = check_shapes(x=(x, "B 3"), y=(y, "B 3"))
        return (x + y).reshape(sizes["B"] * 3)

    x, y = (jax.ShapeDtypeStruct((n, 3), "float32") for n in jax.export.symbolic_shape("n, m"))
    ones = np.ones((5, 3), np.float32)
    assert jax.export.export(total)(x, x).call(ones, ones).shape == (15,)
    with pytest.raises(
        ValueError, match=re.escape("y must have shape [B, 3] with B=n, not [m, 3]")
    ):
        jax.export.export(total)(x, y)
