import os
import shutil

import numpy as np
import pytest
from scipy import special

from scae_jax.kernels.cpu.native import functions
from scae_jax.kernels.cpu.native.call import floats, kernel_call
from tests.helpers import finish, start


def _elementwise(task, refs, *, function):
    refs.y[task, :] = function(refs.x[task, :])


def apply(function, x):
    x = np.asarray(x, np.float32).reshape(-1, 8)
    outputs = {"y": floats(*x.shape)}
    y = kernel_call(_elementwise, tasks=len(x), inputs={"x": x}, outputs=outputs, function=function)
    return x.astype(float).ravel(), np.ravel(y["y"])


def test_exp():
    x, y = apply(functions.exp, np.linspace(-87, 88, 4000))
    np.testing.assert_allclose(y, np.exp(x), rtol=4e-7)
    _, y = apply(functions.exp, [-88, -1e8, -np.inf, np.nan, 0, 0, 0, 0])
    np.testing.assert_array_equal(y[:5], [0, 0, 0, np.nan, 1])


def test_log():
    x, y = apply(functions.log, np.geomspace(1e-37, 1e38, 4000))
    np.testing.assert_allclose(y, np.log(x), rtol=3e-7, atol=1e-7)


def test_log_sigmoid():
    x, y = apply(functions.log_sigmoid, np.linspace(-200, 200, 4000))
    np.testing.assert_allclose(y, special.log_expit(x), rtol=3e-7, atol=2e-7)


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param(1000, marks=pytest.mark.slow),
        pytest.param(200_000, marks=pytest.mark.exhaustive),
    ],
)
@pytest.mark.parametrize(("devices", "one_core"), [(1, True), (4, True), (4, False)])
def test_kernels_never_hang_or_race(calls, devices, one_core):
    if one_core and not shutil.which("taskset"):
        pytest.skip("needs taskset")
    launcher = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if one_core else []
    environment = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    process = start(
        "-m", "tests.kernels.cpu.soak", calls, environment=environment, launcher=launcher
    )
    assert f"{calls} identical calls on {devices} devices" in finish(process, timeout=1500)
