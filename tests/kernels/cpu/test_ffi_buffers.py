"""A kernel's handler refuses any buffers but those that it was compiled for."""

import functools
import re

import jax
import numpy as np
import pytest

from scae_jax.kernels.cpu.native.call import floats, integers, kernel_call
from scae_jax.kernels.cuda.runtime.call import cuda_call
from scae_jax.kernels.cuda.runtime.program import Kernel

SCALE, X = np.float32(2), np.arange(16, dtype=np.float32).reshape(2, 8)
Y = floats(8)


def _first_row(task, refs):
    refs.y[:] = refs.x[0, :]


def on_cpu(scale, x):
    return kernel_call(_first_row, tasks=1, inputs={"scale": scale, "x": x}, outputs={"y": Y})


def on_gpu(scale, x):
    body = "if (threadIdx.x < 8) r.y(threadIdx.x) = r.x(0, threadIdx.x);"
    kernel = Kernel("first_row", f"DEVICE void kernel(const Refs& r) {{ {body} }}")
    inputs, interpret = {"scale": scale, "x": x}, jax.default_backend() != "gpu"
    return cuda_call(kernel, blocks=1, inputs=inputs, outputs={"y": Y.shape}, interpret=interpret)


@functools.cache
def target_of(function):
    return re.search(r"scae_first_row_\w+", jax.jit(function).lower(SCALE, X).as_text())[0]


@pytest.mark.parametrize(
    "function", [on_cpu, on_gpu, pytest.param(on_gpu, marks=pytest.mark.gpu, id="on a real gpu")]
)
@pytest.mark.parametrize(
    ("arguments", "results", "difference"),
    [
        ([SCALE], [Y], "argument count: 1, not 2"),
        ([SCALE, X, X], [Y], "argument count: 3, not 2"),
        ([SCALE], [floats(2, 8), Y], "argument count: 1, not 2"),
        ([SCALE, X], [Y, Y], "result count: 2, not 1"),
        ([SCALE, X.astype(np.float16)], [Y], "type in argument 1: F16, not F32"),
        ([SCALE, X], [integers(8)], "type in result 0: S32, not F32"),
        ([X, X], [Y], "rank in argument 0: 2, not 0"),
        ([SCALE, X.ravel()], [Y], "rank in argument 1: 1, not 2"),
        ([SCALE, X.T], [Y], "size in argument 1, axis 0: 8, not 2"),
        ([SCALE, X[:, :7]], [Y], "size in argument 1, axis 1: 7, not 8"),
        ([SCALE, X], [floats(1)], "size in result 0, axis 0: 1, not 8"),
    ],
)
def test_other_buffers_are_refused(function, arguments, results, difference):
    target = target_of(function)
    message = f"INVALID_ARGUMENT.*The kernel first_row has a wrong {difference}"
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        jax.block_until_ready(jax.ffi.ffi_call(target, results)(*arguments))
    np.testing.assert_array_equal(jax.ffi.ffi_call(target, Y)(SCALE, X), X[0])


def test_shapes_that_give_the_same_code_have_their_own_handlers():
    for x in (X, X[1:]):
        np.testing.assert_array_equal(on_cpu(SCALE, x)["y"], x[0])
