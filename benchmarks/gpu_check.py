"""Checks and times the GPU kernels on this machine's GPU, in a fixed time, and leaves a JSON file.

It runs each kernel once against XLA, and stops if one is wrong. Then it times and profiles whole
steps, trains briefly, and runs the GPU tests and NVIDIA's memory and race checkers. Only those last
three run side by side. Run it in a checkout, with pytest. Set any field as in --config.seed=1.
"""

import contextlib
import importlib.metadata
import itertools
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks._check_commands import Command
from benchmarks._child import in_a_child
from benchmarks._results import describe_machine, failure, results_file
from scae_jax._files.outputs import write_json
from scae_jax.cli import make_parser, run_command

Result = dict[str, Any]

_CONFIGS = ["configs/mnist.py", "configs/em_smallnorb.py"]
_UNTIMED = ("tests", "memcheck", "racecheck")
_STAGES = ("kernels", "steps", "training", *_UNTIMED)
_EACH_KERNEL = "tests/kernels/cuda/test_each_kernel.py"
_KERNEL_NAMES = ("routing_", "mixture_", "vote_scores", "posterior", "set_block_")
_SHARE_FOR_KERNELS = 0.1  # Of the time, which by default makes it a minute.
_SHARE_FOR_A_STEP = 0.2  # So that one which hangs leaves time for the others.
_TOLERANCE = 1e-2  # Of the loss after the first dispatch, over which rounding has grown.


def _checker(folder: Path) -> str:
    """The cuda and cuda13 extras install it, though not on the path."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        # This wheel's program is not executable, and looks for its libraries beside itself.
        for file in importlib.metadata.files("nvidia-cuda-sanitizer-api-cu12") or ():
            if file.parent.name in ("bin", "lib") and not (folder / file.name).exists():
                Path(shutil.copy(file.locate(), folder)).chmod(0o700)
        return str(folder / "compute-sanitizer")
    with contextlib.suppress(ImportError):
        from cuda.pathfinder import find_nvidia_binary_utility

        return str(find_nvidia_binary_utility("compute-sanitizer") or "compute-sanitizer")
    return "compute-sanitizer"


def _command(name: str, folder: Path, kernels: str) -> Command:
    if name == "training":  # With no implementation named, so that it holds the trial.
        train = [
            "-m",
            "experiments.train",
            "--config=configs/quickstart.py:plain",
            "--config.steps=200",
        ]
        return Command([sys.executable, *train, f"--workdir={folder / 'run'}"], folder / name)
    report = folder / f"{name}.xml"
    pytest = [sys.executable, "-m", "pytest", "--tb=short", f"--junitxml={report}", "-m"]
    if name == "kernels":
        marker = "gpu" if kernels == "gpu" else "slow"
        return Command([*pytest, marker, "--dist=load", _EACH_KERNEL], folder / name, report)
    if name == "tests":
        return Command([*pytest, "gpu", "--dist=load"], folder / name, report)
    options = [f"--tool={name}", "--error-exitcode=1", "--report-api-errors=no"]
    options += [word for start in _KERNEL_NAMES for word in ("--kernel-name", f"kns={start}")]
    odd_sizes = ["gpu", "-n", "0", "-k", "(odd or affine) and not xla"]
    # Out of one large pool, an access past the end of a buffer would look valid.
    environment = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    return Command(
        [_checker(folder), *options, *pytest, *odd_sizes], folder / name, report, environment
    )


def _side_by_side(
    names: Sequence[str], kernels: str, deadline: float
) -> Iterator[tuple[str, Result]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        commands = [running.enter_context(_command(x, Path(folder), kernels)) for x in names]
        for name, command in zip(names, commands, strict=True):
            yield name, command.result(deadline)


def _machine() -> Result:
    try:
        machine = in_a_child(describe_machine)
    except Exception as error:
        return {"passed": False, "problem": failure(error)}
    is_gpu = machine["platform"] == "gpu"
    return {**machine, "passed": is_gpu} | ({} if is_gpu else {"problem": "JAX finds no GPU."})


def _compare(fused: Result, plain: Result) -> Result:
    if not plain["passed"] or not fused["passed"]:
        return {"passed": False, "problem": "One of the two did not run."}
    difference = abs(fused["loss"] / plain["loss"] - 1)
    return {
        "passed": difference <= _TOLERANCE,
        "loss_difference": difference,
        "speedup": plain["median_seconds"] / fused["median_seconds"],
    }


def _stages(flags: Any, configs: Mapping[str, Any]) -> Iterator[tuple[str, Result]]:
    from benchmarks._check_steps import timed_steps

    allowed = 60 * flags.minutes
    end = time.monotonic() + allowed

    def deadline(share: float) -> float:
        return min(end, time.monotonic() + share * allowed)

    yield "machine", _machine()
    if "kernels" in flags.stages:
        ((name, result),) = _side_by_side(["kernels"], flags.kernels, deadline(_SHARE_FOR_KERNELS))
        yield name, result
        if not result["passed"]:
            print(result["output"], "Nothing else is run until each kernel agrees.", sep="\n")
            return
    timed = configs if "steps" in flags.stages else ()
    for precision, path in itertools.product(flags.precisions, timed):
        config, pair = configs[path].with_fields({"precision": precision}), []
        for name in flags.kernels, "xla":
            pair.append(timed_steps(config, name, deadline(_SHARE_FOR_A_STEP)))
            yield f"{path} in {precision} with {name}", pair[-1]
        yield f"{path} in {precision}, {flags.kernels} against xla", _compare(*pair)
    for names in ["training"], _UNTIMED:  # The trial in training takes times too.
        yield from _side_by_side([x for x in names if x in flags.stages], flags.kernels, end)


def main(arguments: list[str]) -> int:
    parser = make_parser("benchmarks.gpu_check", __doc__)
    parser.add_argument("--json", type=results_file, default="gpu_check.json")
    parser.add_argument("--minutes", type=float, default=10, help="with few cores, allow more")
    parser.add_argument("--stages", nargs="+", default=_STAGES, choices=_STAGES)
    parser.add_argument("--config", nargs="+", default=_CONFIGS, help="the steps to time")
    parser.add_argument(
        "--precisions",
        nargs="+",
        default=["float32", "tf32"],
        choices=["float32", "tf32", "bfloat16"],
    )
    parser.add_argument(
        "--kernels", default="gpu", choices=["gpu", "gpu_interpreted"], help="the latter rehearses"
    )
    flags, overrides = parser.parse_known_args(arguments)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The tests' processes share the GPU.

    from scae_jax.cli._overrides import read_config  # Late, so that --help answers at once.

    configs = {path: read_config(path, overrides) for path in flags.config}
    start, results = time.monotonic(), {}
    for name, result in _stages(flags, configs):
        results[name] = result  # Saved at once, in case the machine goes first.
        write_json(flags.json, {"seconds": time.monotonic() - start, "results": results})
        details = [f"{k} {x:.3g}" for k, x in result.items() if isinstance(x, float)]
        details += [result["problem"]] if "problem" in result else []
        print(
            f"{'ok' if result['passed'] else 'FAILED':6} {name}: {', '.join(details)}", flush=True
        )
    print(f"Everything is in {flags.json}.")
    return int(not all(result["passed"] for result in results.values()))


if __name__ == "__main__":
    run_command(main)
