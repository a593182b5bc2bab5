"""Opens a run folder for reading. The run may still be training."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from scae_jax import InputError
from scae_jax._files.paths import make_folder
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._metrics_log import read_rows
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._record import MODEL, Record
from scae_jax.runs._source import Folder, source_for
from scae_jax.runs._tasks import make_task
from scae_jax.settings._code import Trust
from scae_jax.tasks import Task
from scae_jax.training import Devices, Params
from scae_jax.training._progress import showing_progress
from scae_jax.training._trainer import abstract_state


@dataclasses.dataclass(frozen=True)
class Run:
    """A task with its data, and its parameters at one step."""

    task: Task[Any]
    params: Params
    step: int


@dataclasses.dataclass(frozen=True)
class Summary:
    """What a run's small files say."""

    config: ConfigDict
    record: dict[str, Any]  # config.json, with the versions and the devices.
    results: dict[str, Any]  # results.json; empty until the run is scored.
    metrics: list[dict[str, Any]]  # The rows of metrics.jsonl.


def summarize(workdir: str | os.PathLike[str]) -> Summary:
    """Reads a run's config, scores and curves. It needs neither its data nor its code.

    >>> summarize("runs/quickstart").results["split"]
    'test'
    """
    folder = RunFolder(workdir)
    record, rows = Record.read(folder.path), read_rows(folder.path / "metrics.jsonl")
    config = ConfigDict(unflatten_dict(record.fields, sep=".")).lock()
    return Summary(config, record.contents, folder.read_results(), rows)


def open_run(
    workdir: str | os.PathLike[str], *, data: Any = None, data_dir: Folder = None, trust: Trust = ()
) -> Run:
    """A run at its latest checkpoint, with its data.

    `data` is what was given to `train`, if anything was. `data_dir` says where the data has moved
    to, be it a data directory or the user's images. `trust` is as for `load`.

    >>> sorted(open_run("runs/quickstart").params)
    ['object_decoder', 'object_encoder', 'part_decoder', 'part_encoder']
    """
    folder = RunFolder(workdir)
    record = Record.read(folder.path)
    if not folder.checkpoints.steps():
        raise InputError(f"{folder.path} has no checkpoint yet. Train it further.")
    # It may have been trained on another kind of device.
    config = dataclasses.replace(record.config(trust), implementation="auto")
    if data is None and record.had_data_in_memory:
        raise InputError(
            f"{folder.path} was trained on data in memory. Give the same again, as in "
            "scae_jax.runs.evaluate(workdir, data=...)."
        )
    if data is None and (path := record.fields.get("data.path")) and not Path(path).exists():
        if data_dir is None:
            raise InputError(
                f"{folder.path} needs its data, {path}. If that moved, give --data_dir."
            )
        config = config.with_fields({"data.path": os.fspath(data_dir)})
    if data_dir is None and record.data_dir and Path(record.data_dir).is_dir():
        data_dir = record.data_dir
    task = make_task(config, source_for(config, data, data_dir, record, trains=False), Devices())
    record.check_same_data(task)
    step, params = folder.checkpoints.latest_params(abstract_state(task, config).params)
    return Run(task, params, step)


def evaluate(
    workdir: str | os.PathLike[str],
    split: str | None = None,
    *,
    clusters: int = 0,
    data: Any = None,
    data_dir: Folder = None,
    trust: Trust = (),
) -> dict[str, Any]:
    """Scores a run's latest checkpoint, writes its report again, and returns the scores.

    `split` is "test" or "validation"; by default the latter, if the run holds one out. With
    `clusters`, an SCAE forms so many instead, and the report and the model go to the run's folder
    `clusters_N`. The other arguments are those of `open_run`.

    >>> scores = evaluate("runs/quickstart", "test")
    50 test images ...
    >>> scores["split"]
    'test'
    """
    folder, run = RunFolder(workdir), open_run(workdir, data=data, data_dir=data_dir, trust=trust)
    if run.step < min(folder.progress(), folder.read_results().get("step", 0)):
        raise InputError(
            f"Checkpoint {folder.progress()} is damaged, and scoring step {run.step} would replace "
            "the model and scores of a later one. Run the train command again to repeat the steps."
        )
    task, params = run.task, run.params if clusters else _with_stored_stages(folder, run, trust)
    if clusters:
        task = make_task(task.config.with_fields({"clusters": clusters}), task.source, task.devices)
        folder = RunFolder(folder.path / f"clusters_{clusters}")
        make_folder(folder.path)
    with showing_progress("Scoring"):
        report = task.report(params, split)
    folder.write_report(task, report, params, run.step)
    return folder.read_results()


def _with_stored_stages(folder: RunFolder, run: Run, trust: Trust) -> Params:
    """Objects that an earlier release solved for are kept: ours would be other clusters."""
    if Record.read(folder.path).is_of_this_release or not (folder.path / MODEL).is_file():
        return run.params
    stored = StoredModel.read(folder.path / MODEL, trust)
    return stored.params if stored.step == run.step and run.task.solves_stages else run.params
