"""The folder that holds one run."""

import contextlib
import dataclasses
import importlib.metadata
import itertools
import json
import os
import platform
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

import scae_jax
from scae_jax import InputError
from scae_jax._files.atomic import write_bytes, write_text
from scae_jax._files.outputs import save_figure, write_json
from scae_jax._files.paths import followed, in_bucket, locate, make_folder
from scae_jax.data._own.manifest import as_csv
from scae_jax.runs._metrics_log import read_rows
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._record import (
    CHECKPOINTS,
    FORMAT_VERSION,
    MANIFEST,
    MODEL,
    PATHS,
    RECORD,
    Command,
    Record,
    fields_of,
    may_change,
)
from scae_jax.runs._report_page import report_page
from scae_jax.settings._code import Trust
from scae_jax.tasks import Report, RunConfig, Task
from scae_jax.training import Params
from scae_jax.training._checkpoints import Checkpoints

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "llvmlite")
_RESULTS = "results.json", *(f"results_{x}.json" for x in ("train", "validation", "test"))
_OUTPUTS = CHECKPOINTS, MODEL, "report.html", "metrics.jsonl", *_RESULTS, "figures", "tensorboard"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(path)
        self.checkpoints = Checkpoints(self.path / CHECKPOINTS)
        self._record_path = self.path / RECORD

    def progress(self) -> int:
        """The last step that this host finds saved; 0 if the run has only begun, and else -1."""
        return max(self.checkpoints.steps(), default=0) if self._record_path.exists() else -1

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Creates the folder and keeps other trainers out. The lock ends with the process."""
        if in_bucket(self.path):  # Nothing there would end with the process.
            yield
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Stop it, or use another --workdir."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {self.path}: {error.strerror}. Use another --workdir."
            ) from None
        with held:
            yield

    def check_can_continue(self, config: RunConfig) -> None:
        """Refuses unless the folder is free, or holds an earlier part of this same run."""
        if not (record := self.record()):
            if taken := [name for name in _OUTPUTS if (self.path / name).exists()]:
                raise InputError(
                    f"{self.path} has {taken[0]} but no config.json. Use another --workdir."
                )
            return
        if "consistency" in record.facts:
            raise InputError(
                f"{self.path} was trained with the consistency loss, which scae-jax 0.3.0 was the "
                "last to have. Resume it with that, or train configs/custom.py in another "
                "--workdir. Its model still opens here, and evaluate still scores it."
            )
        before, now = record.fields, fields_of(config)
        compared = ["task"] if before["task"] != now["task"] else [x for x in now if x in before]
        changes = [
            f"\n  {name} was {before[name]!r}, and is now {now[name]!r}"
            for name in compared
            if not may_change(name) and before[name] != now[name]
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a different run. Use another --workdir; or resume it with "
                "--workdir alone, or in Python with the config of runs.summarize. It differs in:"
                + "".join(changes)
            )
        if not self.checkpoints.steps() and (self.path / MODEL).exists():
            raise InputError(
                f"{self.path} has a trained model and no checkpoints, so training would replace "
                f"it. Use another --workdir, with --config.init_from={self.path} to start from it."
            )
        if (done := max(self.checkpoints.steps(), default=0)) > config.steps:
            raise InputError(
                f"{self.path} is already at step {done}, past steps={config.steps}. "
                "Ask for more steps, or use another --workdir."
            )

    def continued(self, config: RunConfig, command: Command | None, trust: Trust = ()) -> RunConfig:
        """The config to go on with. A run's first command resumes it, whatever a release says."""
        if (record := self.record()) and command and record.began_with(command, config):
            asked = fields_of(config)
            return record.config(trust).with_fields({name: asked[name] for name in command.named})
        return config

    def record(self) -> Record | None:
        return Record.read(self.path) if self._record_path.exists() else None

    def is_scored(self, config: RunConfig, step: int) -> bool:
        """Whether the report is of this step, and was made as `config` asks."""
        page, is_kept = self.path / "report.html", (self.path / MODEL).exists()
        if not (page.exists() and is_kept and self.read_results().get("step") == step):
            return False
        if f"step {step:,}</title>".encode() not in page.read_bytes():  # It is written last.
            return False
        before = Record.read(self.path).fields
        asked = {name: x for name, x in fields_of(config).items() if name.startswith("evaluation.")}
        return all(before.get(name) == value for name, value in asked.items())

    def write_record(
        self,
        config: RunConfig,
        task: Task[Any],
        reason: str,
        data_dir: Path | None,
        command: Command | None,
    ) -> None:
        """`config` is as the user gave it; `task` has the implementation, chosen for `reason`.

        `data_dir` is None for data that was given in memory.
        """
        devices = task.devices
        versions = {"scae-jax": scae_jax.__version__, "python": platform.python_version()}
        first = Record.read(self.path).command if self._record_path.exists() else None
        record = {
            "config": dataclasses.asdict(config),
            "command": first or (command and command.as_stored()),
            "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "devices": {
                "platform": devices.platform,
                "kinds": devices.kinds,
                "hosts": devices.hosts,
            },
            "implementation": task.config.implementation_on(devices.platform),
            "implementation_reason": reason,
            "data": {
                "directory": str(data_dir or ""),
                "in_memory": data_dir is None,
                "files": [dataclasses.asdict(source) for source in task.sources],
                **task.facts,
            },
        }
        # One that is there may have been edited, to be passed back.
        if task.dataset and task.dataset.manifest and not (self.path / MANIFEST).exists():
            write_text(self.path / MANIFEST, as_csv(task.dataset.manifest))
        write_json(self._record_path, record, FORMAT_VERSION)

    def update_record(self, config: RunConfig, data_dir: Path | None) -> None:
        """For a command that trained nothing: what the record says of the training stays."""
        before, directory = Record.read(self.path), str(data_dir or "")
        if (before.fields, before.data_dir) != (fields_of(config), directory):
            data = before.contents["data"] | {"directory": directory, "in_memory": data_dir is None}
            self.add_to_record({"config": dataclasses.asdict(config), "data": data})

    def add_to_record(self, entries: dict[str, Any]) -> None:
        record = Record.read(self.path).contents | entries
        del record["format_version"]
        write_json(self._record_path, record, FORMAT_VERSION)

    def read_results(self) -> dict[str, Any]:
        """Empty if there are none, or none that can be read."""
        path = self.path / "results.json"
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError):
            return {}

    def write_report(self, task: Task[Any], report: Report, params: Params, step: int) -> None:
        from scae_jax.plots import learning_curves

        page_path = self.path / "report.html"
        if (before := self.read_results().get("split")) and before != report.results.get("split"):
            kept = (self.path / "results.json").read_bytes()
            write_bytes(self.path / f"results_{before}.json", kept)
        StoredModel.of(task, params, step, report.centres).write(self.path / MODEL)
        write_json(self.path / "results.json", {"step": step, **report.results})
        print(*report.summary, sep="\n", flush=True)

        folder, rows = self.path / "figures", read_rows(self.path / "metrics.jsonl")
        make_folder(folder)
        curves = [("curves", learning_curves(rows))] if rows else []
        figures = itertools.chain(report.figures, curves)
        page = report_page(
            f"{followed(self.path).name}, step {step:,}",
            report,
            {name: save_figure(folder / f"{name}.png", figure) for name, figure in figures},
            task.facts.get("class_names", ()),
            {"All results": report.results, "Settings": _without_folders(task.config)},
            self._origin(task),
        )
        write_text(page_path, page)
        for line in report.verdict:
            print(f"Verdict: {line}")
        print(f"Open {page_path} for the scores and pictures.")

    def _origin(self, task: Task[Any]) -> dict[str, str]:
        fields, kinds = _without_folders(task.config), task.devices.kinds
        about = {"Method": task.method or f"The task {task.config.task}."}
        command = record.command if (record := self.record()) else None
        if command and "config" in command:
            named = (x for x in (*command["named"], "data.path", "steps") if x in fields)
            flags = (shlex.quote(f"--config.{x}={fields[x]}") for x in named if fields[x] != "")
            about["Command"] = " ".join([f"scae-jax train --config={command['config']}", *flags])
        return about | {
            "Scored on": f"{len(kinds)} x {kinds[0]}, by scae-jax {scae_jax.__version__}"
        }


def _without_folders(config: RunConfig) -> dict[str, Any]:
    """People share reports, and where their files lie is their own affair."""
    fields = fields_of(config)
    paths = fields.keys() & {*PATHS, "init_from", "model.backbone"}
    return fields | {name: Path(str(fields[name])).name for name in paths}
