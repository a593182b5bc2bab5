"""What whole steps look like to an accelerator's compiler."""

import functools
import importlib.util
import json
import re
from pathlib import Path

import jax
import pytest

from benchmarks._tracing import trace_dispatch
from experiments import train
from scae_jax import InputError
from scae_jax.training import Devices
from scae_jax.training._trainer import Trainer, initial_state
from tests.helpers import (
    ON_HARDWARE,
    TINY,
    assert_close,
    finish,
    flags,
    start,
    task_of,
    tiny_config,
)
from tests.offline import without_network

BLOCK = {"scae": "model.encoder.blocks=1"}


@functools.cache
def lowered(task, precision, platform, settings=""):
    config = tiny_config(task, f"precision={precision} {BLOCK.get(task, '')} {settings}")
    objective = task_of(config)
    traced = trace_dispatch(objective, config, Devices())
    return traced.lower(lowering_platforms=(platform,)).as_text(debug_info=True)


@pytest.mark.parametrize(("precision", "platform"), [("float32", "cuda"), ("bfloat16", "tpu")])
@pytest.mark.parametrize("task", ["scae", "em_capsules"])
def test_no_host_calls_and_no_silent_rounding(task, precision, platform):
    program = lowered(task, precision, platform)
    assert set(re.findall(r"custom_call @(\w+)", program)) <= {"cu_threefry2x32_ffi", "mhlo"}
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    narrow = [line for line in products if "xbf16>" in line]
    assert bool(narrow) == (precision == "bfloat16")
    assert all("HIGHEST" in line for line in products if line not in narrow)
    assert not re.search(r"stablehlo\.(exponential|log|sine|logistic) .*bf16", program)
    for scope in ("optimizer", "template_mixture" if task == "scae" else "em_routing"):
        assert f"{scope}/" in program


@pytest.mark.parametrize(
    "task", ["cnn", *(pytest.param(x, marks=pytest.mark.slow) for x in ("scae", "em_capsules"))]
)
def test_tf32_rounds_only_convolutions(task):
    program = lowered(task, "tf32", "cuda")
    for operation, precision in (("convolution", "HIGH"), ("dot_general", "HIGHEST")):
        lines = "".join(re.findall(rf"stablehlo\.{operation}.*", program))
        assert set(re.findall("DEFAULT|HIGHEST|HIGH", lines)) == {precision}


def losses(task, settings):
    config, devices = tiny_config(task, settings), Devices(jax.devices()[:1])
    objective = task_of(config, devices=devices)
    reports = Trainer(objective, config, devices).run(initial_state(objective, config))
    return [report.metrics["loss"] for report in reports if report.paused]


def test_bfloat16_follows_the_loss_curve():
    narrow, wide = (losses("cnn", f"precision={name}") for name in ("bfloat16", "float32"))
    assert narrow != wide
    assert_close(narrow, wide, 2e-2)


@pytest.mark.parametrize(
    "implementation", [*ON_HARDWARE, pytest.param("gpu_interpreted", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("task", ["scae", "em_capsules"])
def test_training_through_an_accelerators_path(task, implementation):
    found, wanted = (
        losses(task, f"implementation={n} {BLOCK.get(task, '')}")
        for n in (implementation, "reference")
    )
    assert_close(found, wanted, 2e-3)


def test_a_kernel_for_another_platform_is_refused():
    with pytest.raises(InputError, match="tpu implementation cannot run on a cpu"):
        train.main(["--config=configs/quickstart.py", "--config.implementation=tpu"])


def compile_for_tpu(*arguments):
    if not importlib.util.find_spec("libtpu"):
        pytest.skip("needs the TPU compiler: install the tpu extra")
    command = ["-m", "benchmarks.tpu_compile", "--json=figures.json", *arguments]
    process = start(*command, launcher=without_network(), environment={"XLA_FLAGS": ""})
    assert "not timings" in finish(process, timeout=4 * 3600)
    return json.loads(Path("figures.json").read_text())["rows"]


@pytest.mark.parametrize(("task", "topology"), [("scae", "v5e:2x2"), ("em_capsules", "v6e:2x2")])
@pytest.mark.slow
def test_steps_with_kernels_compile_for_tpus(task, topology):
    path, settings = TINY[task]
    (row,) = compile_for_tpu(
        f"--config={path}", f"--topology={topology}", "--implementations=tpu", *flags(settings)
    )
    assert row["fits"]
    assert row["collectives"]["all-reduce"]
    assert 0 < row["kernel_bytes"] < row["bytes_accessed"]


@pytest.mark.exhaustive
def test_every_shipped_config_fits_a_tpu():
    assert all(row["fits"] for row in compile_for_tpu("--topology", "v5e:2x2", "v5e:16x16"))


@pytest.mark.exhaustive
def test_kernels_move_less_than_xla_on_both_generations():
    both = ["--topology", "v5e:2x2", "v6e:2x2", "--implementations", "xla", "tpu"]
    rows = compile_for_tpu("--op", "likelihood", "routing", *both)
    for plain, kernel in zip(rows[::2], rows[1::2], strict=True):
        assert kernel["bytes_accessed"] < plain["bytes_accessed"] / 5
