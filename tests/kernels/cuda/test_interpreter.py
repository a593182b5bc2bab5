"""The stand-in driver catches the faults that a GPU would hide or show only at times."""

import dataclasses
import functools
from pathlib import Path

import jax
import numpy as np
import pytest

from scae_jax._files.cache import cached
from scae_jax.kernels.cuda import mixture as gpu
from scae_jax.kernels.cuda.runtime import call
from scae_jax.kernels.cuda.runtime.program import Kernel
from tests.helpers import assert_close
from tests.ops import test_template_mixture as mixture

ORDERS = ["forward", "backward", "shuffled"]


def changed_mixture(monkeypatch, right, wrong):
    """The template mixture's gradients, with one change in the source of its backward kernel."""
    assert gpu._BACKWARD.source.count(right) == 1
    source = gpu._BACKWARD.source.replace(right, wrong)
    monkeypatch.setattr(gpu, "_BACKWARD", dataclasses.replace(gpu._BACKWARD, source=source))
    return jax.jit(functools.partial(mixture.value_and_gradients, implementation="gpu_interpreted"))


@pytest.mark.parametrize("order", ORDERS)
def test_a_removed_barrier_is_caught(order, monkeypatch):
    monkeypatch.setenv("SCAE_THREAD_ORDER", order)
    arrays = mixture.scene()
    wanted = mixture.compiled("reference")(arrays)
    assert_close(mixture.compiled("gpu_interpreted")(arrays), wanted)
    racy = changed_mixture(monkeypatch, "__syncthreads();\n    gather(", "gather(")
    with pytest.raises(AssertionError, match=r"templates|alpha"):
        assert_close(racy(arrays), wanted)


def test_an_index_off_by_one_is_caught(monkeypatch):
    """It stays inside the buffer, where only a check of each axis can see it."""
    faulty = changed_mixture(monkeypatch, "j < COLUMNS ?", "j <= COLUMNS ?")
    with pytest.raises(Exception, match=r"mixture_backward .* index 4 is outside an axis of 4"):
        jax.block_until_ready(faulty(mixture.scene()))
    assert np.isfinite(mixture.compiled("gpu_interpreted")(mixture.scene())[0]).all()


def run(body, blocks=1):
    kernel = Kernel("small", f"DEVICE void kernel(const Refs& refs) {{ {body} }}")
    inputs = {"x": np.arange(128, dtype=np.float32)}
    found = call.cuda_call(
        kernel, blocks=blocks, inputs=inputs, outputs={"y": (128,)}, interpret=True
    )
    return np.asarray(found["y"])


def test_a_copy_to_shared_memory_arrives_only_when_it_is_awaited():
    start = "SHARED(s, 128); s(threadIdx.x) = 0;"
    start += "copy_to_shared<1>(s.at(threadIdx.x), refs.x.at(threadIdx.x));"
    finish = "__syncthreads(); refs.y(threadIdx.x) = s(127 - threadIdx.x);"
    assert np.isnan(run(start + finish)).all()
    assert run(f"{start} await_copies(); {finish}").tolist() == list(range(127, -1, -1))


def test_the_orders_differ(monkeypatch):
    last = {}
    for order in ORDERS:
        monkeypatch.setenv("SCAE_THREAD_ORDER", order)
        last[order] = run("refs.y(0) = 128 * blockIdx.x + threadIdx.x;", blocks=5)[0]
    assert (last["forward"], last["backward"]) == (639, 0)
    assert 0 < last["shuffled"] < 639
    monkeypatch.setenv("SCAE_THREAD_ORDER", "sideways")
    with pytest.raises(Exception, match="must be forward, backward or shuffled"):
        run("refs.y(0) = 128 * blockIdx.x + threadIdx.x;", blocks=5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (threadIdx.x < 64) __syncthreads();", "miss a barrier"),
        ("if (threadIdx.x % 2) lane_sum<4>(1);", "miss a barrier or a shuffle"),
        ("SHARED(large, 13000); large(0) = 0;", "too much shared memory"),
        ("refs.x(0) = 1;", "could not compile"),
    ],
)
def test_what_a_gpu_would_not_run_is_refused(body, message):
    with pytest.raises(Exception, match=message):
        run(body)


def test_devices_other_than_the_cpu_interpret_on_their_host(monkeypatch):
    def copy(x):
        kernel = Kernel("copy", "DEVICE void kernel(const Refs& r) { r.y(0) = r.x(1); }")
        return call.cuda_call(
            kernel, blocks=1, inputs={"x": x}, outputs={"y": (1,)}, interpret=True
        )

    traced = jax.jit(copy).trace(x := np.float32([3, 4]))
    # A real callback that calls JAX can deadlock where both are on the CPU.
    monkeypatch.setattr(jax, "pure_callback", lambda function, _, *arrays: function(*arrays))
    assert call._interpret_on_host(traced.jaxpr.eqns[0].params["launch"], x)[0].tolist() == [4]


def test_compiled_kernels_are_kept_or_else_still_usable(monkeypatch):
    monkeypatch.setenv("SCAE_KERNEL_CACHE_DIR", "kept")
    assert cached("kernel", "name", lambda: b"first").read_bytes() == b"first"
    assert cached("kernel", "name", lambda: b"second").read_bytes() == b"first"
    Path("file").touch()
    monkeypatch.setenv("SCAE_KERNEL_CACHE_DIR", "file/unwritable")
    assert cached("kernel", "name", lambda: b"third").read_bytes() == b"third"
