"""The folder that holds one run."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from matplotlib.figure import Figure

import scae_jax
from experiments._config_files import flatten
from scae_jax import InputError
from scae_jax.ops._dispatch import default_implementation
from scae_jax.tasks import parse_config
from scae_jax.tasks._base import Report, RunConfig, Task
from scae_jax.training._checkpoints import Checkpoints
from scae_jax.training._devices import Devices

FORMAT_VERSION = 1

# Fields and sections that may differ when a run continues: they leave the model what it was.
_MAY_CHANGE = {
    "steps",
    "log_every",
    "eval_every",
    "checkpoint_every",
    "steps_per_dispatch",
    "resident_megabytes",
    "implementation",
    "evaluation",
}
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "llvmlite")


def write_atomically(path: Path, text: str) -> None:
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with unfinished.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@dataclasses.dataclass(frozen=True)
class Record:
    """What `config.json` says about a run."""

    config: RunConfig
    data_dir: str
    checksums: list[str]


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self._record_path = self.path / "config.json"

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Creates the folder and keeps other trainers out. The lock ends with the process."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Stop it, or use another --workdir."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {self.path}: {error.strerror}. Use another --workdir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def read_record(self) -> Record:
        if not self._record_path.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no config.json.")
        try:
            stored = json.loads(self._record_path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} is from a newer scae-jax. Upgrade to open it.")
            checksums = [file["sha256"] for file in stored["data"]["files"]]
            return Record(parse_config(stored["config"]), stored["data"]["directory"], checksums)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._record_path} is damaged, or is not a run's ({error!r}). "
                "Restore it, or use another --workdir."
            ) from None

    def check_can_continue(self, config: RunConfig) -> None:
        """Refuses unless the folder is free, or holds an earlier part of this same run."""
        if not self._record_path.exists():
            ours = ("checkpoints", "metrics.jsonl", "results.json", "figures", "tensorboard")
            if taken := [name for name in ours if (self.path / name).exists()]:
                raise InputError(
                    f"{self.path} has {taken[0]} but no config.json. Use another --workdir."
                )
            return
        before, now = (flatten(dataclasses.asdict(c)) for c in (self.read_record().config, config))
        compared = ["task"] if before["task"] != now["task"] else now
        changes = [
            f"\n  {name} was {before[name]!r}, and is now {now[name]!r}"
            for name in compared
            if name.partition(".")[0] not in _MAY_CHANGE and before[name] != now[name]
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a different run. Use another --workdir, or the same settings:"
                + "".join(changes)
            )
        if (done := max(self.checkpoints.steps(), default=0)) > config.steps:
            raise InputError(
                f"{self.path} is already at step {done}, past steps={config.steps}. "
                "Ask for more steps, or use another --workdir."
            )

    def check_same_data(self, task: Task[Any]) -> None:
        checksums = [source.sha256 for source in task.sources]
        if self._record_path.exists() and (record := self.read_record()).checksums != checksums:
            raise InputError(
                f"The data differs from what {self.path} was trained on, which was read from "
                f"{record.data_dir}. Point --data_dir at that data."
            )

    def write_record(self, task: Task[Any], data_dir: Path, devices: Devices) -> None:
        versions = {"scae-jax": scae_jax.__version__, "python": platform.python_version()}
        record = {
            "config": dataclasses.asdict(task.config),
            "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "devices": {"platform": devices.platform, "kinds": devices.kinds},
            "implementation": task.implementation or default_implementation(devices.platform),
            "data": {
                "directory": str(data_dir),
                "files": [dataclasses.asdict(source) for source in task.sources],
                **task.facts,
            },
        }
        write_json(self._record_path, record)

    def read_results(self) -> dict[str, Any]:
        return dict(json.loads((self.path / "results.json").read_bytes()))

    def write_report(self, report: Report, step: int) -> None:
        write_json(self.path / "results.json", {"step": step, **report.results})
        print("\n".join(report.summary), flush=True)
        figures = self.path / "figures"
        figures.mkdir(exist_ok=True)
        for name, figure in report.figures:
            save_figure(figures / f"{name}.png", figure)
        print(f"Scores are in {self.path / 'results.json'}, and pictures in {figures}.")


def save_figure(path: Path, figure: Figure) -> None:
    figure.savefig(path, dpi=110, bbox_inches="tight")


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_atomically(
        path, json.dumps({"format_version": FORMAT_VERSION, **values}, indent=2) + "\n"
    )
