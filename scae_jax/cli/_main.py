"""The `scae-jax` command, which reaches all the others."""

import functools
import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path

from scae_jax import InputError
from scae_jax.cli._command import run_command

_COMMANDS = {
    "demo": ("scae_jax.cli._demo", "cluster digits with the shipped model, and draw them"),
    "inspect": ("scae_jax.cli._inspect", "say how some data is understood, and draw it"),
    "train": ("scae_jax.cli._train", "train a model, or resume a run"),
    "evaluate": ("scae_jax.cli._evaluate", "score a run and draw its figures"),
    "predict": ("scae_jax.cli._predict", "write each image's cluster or class to a CSV"),
    "export": ("scae_jax.cli._export", "write a model as one file, or as ONNX"),
    "sweep": ("scae_jax.cli._sweep", "train over seeds and grids of settings"),
    "fields": ("scae_jax.cli._fields", "list every config field, with its default and meaning"),
    "tables": ("experiments.tables", "train the runs of a table of one of the papers"),
    "viewpoints": ("experiments.viewpoints", "compare capsules and a CNN on novel viewpoints"),
    "robustness": ("experiments.robustness", "attack trained classifiers"),
    "results": ("experiments.results", "keep records of runs, and make the results table"),
    "time-routing": ("benchmarks.routing", "time EM routing"),
    "time-likelihood": ("benchmarks.likelihood", "time the template mixture"),
    "time-step": ("benchmarks.train_step", "time a whole training step"),
    "time-run": ("benchmarks.whole_run", "time a whole run, phase by phase"),
    "time-predict": ("benchmarks.predict", "time predictions through each interface"),
    "compare": ("benchmarks.compare", "join several machines' timings"),
    "gpu-compile": ("benchmarks.gpu_compile", "compile for a GPU without one"),
    "gpu-check": ("benchmarks.gpu_check", "test and time the kernels on a GPU"),
    "tpu-compile": ("benchmarks.tpu_compile", "compile for a TPU without one"),
}


def call(command: str, arguments: list[str]) -> int | None:
    """Runs a command, such as "train", in this process. Returns its exit status, if not 0."""
    if command not in _COMMANDS:
        raise InputError(f"There is no command {command!r}, only {', '.join(_COMMANDS)}.")
    module = _COMMANDS[command][0]
    _import_ours(module.partition(".")[0])
    return importlib.import_module(module).main(arguments)


def _import_ours(package: str) -> None:
    """The one that was installed beside scae_jax, even if a user's of that name comes first."""
    if package in sys.modules:
        return
    spec = importlib.machinery.PathFinder.find_spec(package, [str(Path(__file__).parents[2])])
    if spec is None or spec.loader is None:
        raise InputError(f"This command needs the {package} package. Install scae-jax again.")
    sys.modules[package] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[package])


def main() -> None:
    """Runs the command that `sys.argv` names, and exits."""
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name not in _COMMANDS:
        listed = "\n".join(f"  {command:17}{does}" for command, (_, does) in _COMMANDS.items())
        usage = f"usage: scae-jax COMMAND [--help] ...\n\n{listed}"
        if name not in ("-h", "--help"):
            sys.exit(f"Error: there is no command {name!r}.\n{usage}")
        print(usage)
        return
    sys.argv[:2] = [f"scae-jax {name}"]
    run_command(functools.partial(call, name))
