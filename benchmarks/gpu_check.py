"""Checks the GPU kernels on this machine's GPU, in a fixed time, and leaves one JSON file.

It runs the GPU tests, NVIDIA's memory and race checkers and a short training side by side. Then it
times and profiles whole steps with xla and with the kernels, one at a time. It goes on past a
failure. Run it in a checkout, with the dev extra. Set any field as in --config.precision=tf32.
"""

import contextlib
import importlib.metadata
import itertools
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks._check_commands import Command
from benchmarks._child import in_a_child
from benchmarks._results import describe_machine, failure
from scae_jax._outputs import write_json
from scae_jax.cli._command import make_parser, output_file, run_command

_CONFIGS = ["configs/mnist.py", "configs/svhn.py:paper", "configs/em_smallnorb.py"]
_COMMANDS = ("tests", "memcheck", "racecheck", "training")
_KERNEL_NAMES = ("routing_", "mixture_", "vote_scores", "posterior", "set_block_")
_SHARE_FOR_TIMING = 0.25  # Of the time. All else must have ended before it.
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


def _command(name: str, folder: Path) -> Command:
    if name == "training":  # With no implementation named, so that it holds the trial.
        train = [
            "-m",
            "experiments.train",
            "--config=configs/quickstart.py:plain",
            "--config.steps=200",
        ]
        return Command([sys.executable, *train, f"--workdir={folder / 'run'}"], folder / name)
    report = folder / f"{name}.xml"
    pytest = [sys.executable, "-m", "pytest", "-m", "gpu", "--tb=short", f"--junitxml={report}"]
    if name == "tests":
        return Command([*pytest, "--dist=load"], folder / name, report)
    options = [f"--tool={name}", "--error-exitcode=1", "--report-api-errors=no"]
    options += [word for start in _KERNEL_NAMES for word in ("--kernel-name", f"kns={start}")]
    odd_sizes = ["-n", "0", "-k", "(odd or affine) and not xla"]
    # Out of one large pool, an access past the end of a buffer would look valid.
    environment = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    return Command(
        [_checker(folder), *options, *pytest, *odd_sizes], folder / name, report, environment
    )


def _compare(plain: dict[str, Any], fused: dict[str, Any]) -> dict[str, Any]:
    if not plain["passed"] or not fused["passed"]:
        return {"passed": False, "problem": "One of the two did not run."}
    difference = abs(fused["loss"] / plain["loss"] - 1)
    return {
        "passed": difference <= _TOLERANCE,
        "loss_difference": difference,
        "speedup": plain["median_seconds"] / fused["median_seconds"],
    }


def main(arguments: list[str]) -> int:
    parser = make_parser("benchmarks.gpu_check", __doc__)
    parser.add_argument("--json", type=output_file, default="gpu_check.json")
    parser.add_argument("--minutes", type=float, default=8, help="with few cores, allow more")
    parser.add_argument("--config", nargs="+", default=_CONFIGS, help="the steps to time")
    parser.add_argument("--skip", nargs="+", default=[], choices=_COMMANDS)
    parser.add_argument(
        "--kernels", default="gpu", choices=["gpu", "gpu_interpreted"], help="the latter rehearses"
    )
    flags, overrides = parser.parse_known_args(arguments)
    start, allowed = time.monotonic(), 60 * flags.minutes
    quiet_from, end = start + (1 - _SHARE_FOR_TIMING) * allowed, start + allowed
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Many processes share the GPU.

    # Imported late, so that --help answers at once.
    from benchmarks._check_steps import TimedSteps
    from scae_jax.cli._overrides import read_config

    configs = {path: read_config(path, overrides) for path in flags.config}
    results: dict[str, dict[str, Any]] = {}

    def record(name: str, result: dict[str, Any]) -> None:
        """Saves after every result, in case the machine goes first."""
        results[name] = result
        write_json(flags.json, {"seconds": time.monotonic() - start, "results": results})
        details = [f"{k} {x:.3g}" for k, x in result.items() if isinstance(x, float)]
        details += [result["problem"]] if "problem" in result else []
        print(
            f"{'ok' if result['passed'] else 'FAILED':6} {name}: {', '.join(details)}", flush=True
        )

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        names = [name for name in _COMMANDS if name not in flags.skip]
        commands = {name: running.enter_context(_command(name, Path(folder))) for name in names}
        steps = {
            (path, name): running.enter_context(TimedSteps(configs[path], name))
            for path, name in itertools.product(configs, ("xla", flags.kernels))
        }
        try:
            machine = in_a_child(describe_machine)
            record("machine", machine | {"passed": machine["platform"] == "gpu"})
        except Exception as error:
            record("machine", {"passed": False, "problem": failure(error)})
        for name, command in commands.items():
            record(name, command.result(quiet_from))
        for timed in steps.values():
            timed.wait_until_compiled(quiet_from)
        for path in configs:
            pair = {name: steps[path, name].result(end) for name in ("xla", flags.kernels)}
            for name, result in pair.items():
                record(f"{path} with {name}", result)
            record(f"{path}, {flags.kernels} against xla", _compare(*pair.values()))
    print(f"Everything is in {flags.json}.")
    return int(not all(result["passed"] for result in results.values()))


if __name__ == "__main__":
    run_command(main)
