"""What NVRTC and XLA's GPU compiler make of the kernels and the steps. None of it needs a GPU."""

import functools
import importlib.metadata
import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from benchmarks import _gpu_analysis, _hlo, _kernel_floors, _sass, _steps, gpu_check
from benchmarks._gpus import GPUS
from benchmarks._stand_ins import stand_in
from scae_jax import configs
from scae_jax.kernels.cuda.runtime import nvrtc
from tests.helpers import ROOT, TINY, finish, flags, read_config, start, task_of
from tests.ops import test_vote_sums as sums

needs_compilers = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("cuda", "jax_plugins"))),
    reason="needs the GPU compilers: install the cuda-compilers extra",
)
# For an H100: the most launches, and GB moved.
BUDGETS = {"mnist.py": (250, 1), "svhn.py:paper": (300, 2.2), "em_smallnorb.py": (150, 4.4)}
ALL_CONFIGS = [f"{name}.py" for name in configs.names()]
MULTIPROCESSORS = 132


def assert_fit_and_fill(kernels):
    assert not [x for x in kernels if x["spilled_bytes"] or x["blocks"] < MULTIPROCESSORS]


@needs_compilers
@pytest.mark.slow
@pytest.mark.parametrize("name", BUDGETS)
def test_steps_keep_to_their_budgets(name):
    command = ["-m", "benchmarks.gpu_compile", f"--config=configs/{name}", "--json=figures.json"]
    process = start(*command, "--architectures", 75, 80, 100, environment={"XLA_FLAGS": ""})
    assert "not timings" in finish(process, timeout=1200)
    (row,) = json.loads(Path("figures.json").read_text())["rows"]
    assert row["launches"] <= BUDGETS[name][0]
    assert row["moved_bytes"] <= BUDGETS[name][1] * 1e9
    assert 0 < row["bound_seconds"] < row["traffic_seconds"]
    assert row["calls_outside_graphs"] == 0
    assert {kernel["architecture"] for kernel in row["kernels"]} == {75, 80, 90, 100}
    assert_fit_and_fill(row["kernels"])
    if name == "em_smallnorb.py":
        routing = [kernel for kernel in row["kernels"] if kernel["architecture"] == 90]
        assert min(kernel["warps"] for kernel in routing) >= 16
        # Eleven passes each cast 43.6 million votes, with 64 products, 32 votes to a warp.
        issued = sum(kernel["calls"] * kernel["warp_instructions"] for kernel in routing)
        assert issued > 11 * 64 * 43.6e6 / 32
        assert issued / (MULTIPROCESSORS * 4 * 1.98e9) < row["kernels_floor_seconds"] <= 3e-3


@needs_compilers
@pytest.mark.slow
def test_the_sums_over_votes_fit_the_registers_and_fill_a_gpu():
    sizes = {"grid": (14, 14), "window": (3, 3), "children": 32, "parents": 32, "batch": 64}
    arrays = jax.eval_shape(lambda: sums.with_shifts(sums.inputs(**sizes)))
    traced = jax.jit(functools.partial(sums.sums_and_gradients, "gpu")).trace(arrays)
    kernels = list(_gpu_analysis._kernels(traced.jaxpr, [75, 80, 90, 100]))
    assert {"routing_sums", "routing_vote_gradients"} < {kernel["name"] for kernel in kernels}
    assert_fit_and_fill(kernels)


@needs_compilers
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ALL_CONFIGS)
def test_no_shipped_config_spills_or_leaves_an_h100_idle(name):
    # These are sized for a CPU. At their own batch of 32, some kernels have too few blocks.
    wider = " batch_size=64" * name.startswith(("em_signals", "em_routings"))
    config = read_config(f"configs/{name}", flags(f"implementation=gpu{wider}"))
    task = task_of(config, stand_in(config))
    step = jax.grad(lambda params: _steps._loss(task, config.batch_size, params)[0])
    jaxpr = jax.make_jaxpr(step)(jax.eval_shape(task.init, jax.random.key(0)))
    assert_fit_and_fill(_gpu_analysis._kernels(jaxpr, [75, 80, 90, 100]))


LOOPS = """extern "C" __global__ void loops(float* x) {
  float y = x[threadIdx.x];
  const int turns = blockIdx.x % 7 * 10 + threadIdx.x / 96 + 1;
  for (int i = 0; i < turns; ++i) for (int j = 0; j < 37; ++j) y = fmaf(y, y, 1);
  EXTRA
  x[threadIdx.x] = y;
}"""


@needs_compilers
@pytest.mark.parametrize("gpu", GPUS.values(), ids=GPUS)
def test_instructions_are_counted_through_loops(gpu):
    source = LOOPS.replace("EXTRA", "")
    listing = _sass.Listing(_kernel_floors._disassemble(source, gpu.architecture))
    for block, thread, turns in (0, 0, 1), (12, 0, 51), (705, 96, 52):
        count = listing.follow(block, thread)
        assert (count.float32, count.depends_on_data) == (37 * turns, False)
        assert 37 * turns < count.instructions < 50 * turns + 60

    resources = _kernel_floors.Resources(registers=130, spilled_bytes=0, shared_bytes=0)
    one, two = (
        _kernel_floors.floor(source, gpu.multiprocessors + n, resources, gpu) for n in (0, 1)
    )
    assert (one["warps"], one["waves"]) == (12, pytest.approx(1 / 3))
    assert two["floor_seconds"] > 1.4 * one["floor_seconds"]
    source = LOOPS.replace("EXTRA", "while (y < 9) y *= y;")
    assert _kernel_floors.floor(source, 1, resources, gpu)["depends_on_data"]


@needs_compilers
@pytest.mark.parametrize("cuda_12", [True, False])
def test_the_gpu_check_finds_a_checker_that_starts(cuda_12, tmp_path, monkeypatch):
    if not cuda_12:
        monkeypatch.setattr("importlib.metadata.files", lambda _: importlib.metadata.version("-"))
    command = [gpu_check._checker(tmp_path), "--tool=memcheck", "true"]
    assert (str(tmp_path) in command[0]) == cuda_12
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "terminated before first instrumented API call" in output


@needs_compilers
def test_nvrtc_reports_spills_and_errors_and_serves_future_gpus():
    source = """extern "C" __global__ void pick(float* x) {
      float kept[100];
      for (int i = 0; i < 100; ++i) kept[i] = x[i];
      x[0] = kept[int(x[1])];
    }"""
    assert _kernel_floors.resources_of(source, 90).spilled_bytes == 400
    assert nvrtc.machine_code(source, 75).startswith(b"\x7fELF")
    assert b".visible .entry pick" in nvrtc.machine_code(source, 990)
    with pytest.raises(RuntimeError, match='"y" is undefined'):
        nvrtc.machine_code(source.replace("x[0]", "y[0]"), 90)
    with pytest.raises(RuntimeError, match="not sm_35"):
        nvrtc.machine_code(source, 35)


@needs_compilers
@pytest.mark.slow
@pytest.mark.parametrize("version", [12, 13])
def test_kernels_reach_the_driver_through_nvidias_bindings(version):
    """Both versions of NVRTC are installed, and each driver gets code from its own."""
    source = Path(__file__).with_name("fake_driver.cc")
    options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-DVERSION={version}"]
    subprocess.run(["c++", *options, source, "-o", "libcuda.so.1"], check=True)
    environment = {"LD_LIBRARY_PATH": str(Path.cwd())}
    output = finish(start("-m", "tests.kernels.cuda.with_fake_driver", environment=environment))
    assert f"loaded ELF of CUDA {version}\nfound twice in 0x11\n" in output
    assert "launched 0x22 on 0x57: 3 x 1 x 1 blocks of 128, 0 bytes" in output
    assert "result 42.0" in output
    assert "The kernel twice did not start: too many blocks." in output


PROGRAM = """
%sliced (p: f32[1000], q: f32[10]) -> f32[10] {
  %p = f32[1000]{0} parameter(0)
  %q = f32[10]{0} parameter(1)
  %part = f32[10]{0} slice(%p), slice={[0:10]}
  ROOT %sum = f32[10]{0} add(%part, %q)
}
%body (all: f32[1000]) -> f32[1000] {
  %all = f32[1000]{0} parameter(0)
  %few = f32[10]{0} constant({...})
  %small = f32[10]{0} fusion(%all, %few), kind=kLoop, calls=%sliced
  ROOT %ours = (f32[1000]{0}, u8[3]{0}) custom-call(%all, %small), custom_call_target="scae_x"
}
ENTRY %main (x: f32[1000]) -> f32[1000] {
  %x = f32[1000]{0} parameter(0)
  ROOT %loop = f32[1000]{0} while(%x), body=%body, backend_config={"known_trip_count":{"n":"7"}}
}
"""


def test_launches_and_bytes_are_counted():
    found = list(_hlo.Program(PROGRAM).launches())
    assert found == [_hlo.Launch("small", 120, 7), _hlo.Launch("scae_x", 8043, 7)]
    with pytest.raises(ValueError, match="host would wait for the GPU at loop"):
        list(_hlo.Program(PROGRAM.replace("known_trip_count", "other")).launches())
    schedule = "0: kCommandBuffer\n  1: kCustomCall\n2: kWhile\n  3: kCustomCall\n4: kCustomCall"
    assert _hlo.calls_outside_graphs(schedule) == 2


def gpu_check_of(*arguments):
    finish(start("-m", "benchmarks.gpu_check", *arguments), status=1, timeout=900)
    return json.loads(Path("gpu_check.json").read_text())["results"]


@pytest.mark.slow
def test_the_gpu_check_goes_on_past_failures_and_passes_nothing_that_did_not_run():
    path, settings = TINY["scae"]
    options = [f"--config={path}", "--kernels=gpu_interpreted", "--precisions=tf32", "--minutes=14"]
    options += ["--stages", "steps", "tests", "memcheck"]
    results = gpu_check_of(*options, *flags(f"{settings} steps_per_dispatch=2"))
    assert [results[name]["passed"] for name in ("machine", "tests", "memcheck")] == [False] * 3
    assert results["tests"]["skipped"] == results["tests"]["tests"] > 20
    assert results[f"{path} in tf32 with gpu_interpreted"]["profile"][0]["microseconds"] > 0
    assert results[f"{path} in tf32, gpu_interpreted against xla"]["loss_difference"] < 1e-4


@pytest.mark.slow
def test_the_gpu_check_times_no_kernel_that_has_not_agreed_with_xla():
    results = gpu_check_of()
    assert list(results) == ["machine", "kernels"]
    assert (results["kernels"]["problem"], results["kernels"]["tests"]) == ("No test ran.", 4)


@pytest.mark.slow
def test_the_gpu_tests_need_only_pytest_of_the_dev_extra():
    absent = ["pooch", "nbformat", "nbclient", "onnx", "spectral", "grain", "tensorflow_datasets"]
    code = f"import sys, pytest; sys.modules |= dict.fromkeys({absent}); sys.exit(pytest.main())"
    options = ["-m", "gpu", "-n", "0", "--collect-only"]
    assert "test_each_kernel_agrees_with_xla" in finish(start("-c", code, *options, cwd=ROOT))


@pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="needs cc, on Linux")
def test_an_nvrtc_that_does_not_look_beside_itself_finds_its_builtins(tmp_path, monkeypatch):
    """As in the wheel of 13.0.88."""
    (folder := tmp_path / "nvidia/cu13/lib").mkdir(parents=True)
    builtins = "libnvrtc-builtins.so.13.77"
    finds = f'#include <dlfcn.h>\nint finds() {{ return !!dlopen("{builtins}", RTLD_NOW); }}'
    for name, source in (builtins, "int x;"), ("libnvrtc.so.13", finds):
        options = ["-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name, "-xc", "-"]
        subprocess.run(["cc", *options], input=source, text=True, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "nvidia/__init__.py").touch()
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    assert nvrtc._library.__wrapped__(13).finds()
