"""Every CUDA kernel once, against XLA. It is the first thing that `gpu_check` runs."""

import functools
import re
from pathlib import Path

import jax
import pytest

from scae_jax import ops
from scae_jax.kernels import cuda
from tests.helpers import CUDA, assert_close
from tests.kernels.cuda.test_fused_stages import block_case, decoder_case, outputs_and_gradients
from tests.ops import test_vote_sums
from tests.ops.test_em_routing import inputs
from tests.ops.test_template_mixture import scene

HOME = Path(cuda.__file__).parent


def case_of(op, arrays, **settings):
    return lambda name, arrays: op(**arrays, **settings, implementation=name), arrays


def routing_case():
    def function(name, arrays):
        em = ops.conv_em_routing(**arrays[0], stride=1, iterations=2, implementation=name)
        return *em, *test_vote_sums.all_sums(name, arrays[1])

    return function, (inputs(), test_vote_sums.with_shifts(test_vote_sums.inputs()))


CASES = {  # By the folder of its kernels.
    "mixture": lambda: case_of(ops.template_mixture_log_prob, scene()),
    "objects": lambda: decoder_case(35),
    "routing": routing_case,
    "set_block": lambda: block_case(3, 7, 5, 2),
}


@pytest.mark.parametrize(
    "implementation", [pytest.param("gpu_interpreted", marks=pytest.mark.slow), CUDA[1]]
)
@pytest.mark.parametrize("folder", sorted({file.parent.name for file in HOME.glob("*/*.cu")}))
def test_each_kernel_agrees_with_xla(folder, implementation):
    function, arrays = CASES[folder]()
    fused, plain = (
        jax.jit(functools.partial(outputs_and_gradients, functools.partial(function, name)))
        for name in (implementation, "xla")
    )
    launched = set(re.findall(r"Kernel\(name='(\w+)'", str(fused.trace(arrays).jaxpr)))
    assert launched == {file.stem for file in (HOME / folder).glob("*.cu")}
    assert_close(fused(arrays), plain(arrays), 1e-3)
