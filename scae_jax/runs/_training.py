"""Trains in a run folder: resumes, trains and scores. Every host runs all of this."""

import contextlib
import dataclasses
import os
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from scae_jax import InputError
from scae_jax.data._files import resolve_data_dir
from scae_jax.kernels.dispatch import check_can_run
from scae_jax.runs._first_state import first_state
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._load import make_model
from scae_jax.runs._loop import Goal, release_freed_memory, train_from
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._outlook import score_reached
from scae_jax.runs._record import PATHS, Command, fields_of
from scae_jax.runs._run import Run
from scae_jax.runs._signals import Stopped
from scae_jax.runs._source import Folder, source_for
from scae_jax.runs._tasks import AnyConfig, make_task, parse_config
from scae_jax.runs._trial import choose_implementation
from scae_jax.settings import own_code
from scae_jax.settings._code import Trust, among, listed
from scae_jax.tasks import RunConfig, Task
from scae_jax.training import Devices
from scae_jax.training import _hosts as hosts
from scae_jax.training._progress import showing_progress
from scae_jax.training._step import TrainState
from scae_jax.training._trainer import abstract_state


def train(
    config: AnyConfig,
    workdir: str | os.PathLike[str],
    *,
    data: Any = None,
    data_dir: Folder = None,
    until: Goal | None = None,
    trust: Trust = (),
) -> Any:
    """Does all that `scae-jax train` does, and returns the model as `load` would.

    The same call resumes the run, and raises `runs.Stopped` after Ctrl-C or SIGTERM.

    Args:
        config: such as `configs.get("svhn")`.
        workdir: the run folder.
        data: images, `(images, labels)` or a `Dataset`, in place of what the config names.
        data_dir: where standard data sets are kept; by default $SCAE_DATA_DIR, else a cache.
        until: ends the run early, once `until(task, params)` holds at an evaluation.
        trust: as for `load`, if `config.init_from` needs code that the config does not name.

    >>> import scae_jax
    >>> config = scae_jax.configs.get("cnn_smallnorb")
    >>> config.update(steps=2, data={"name": "digits"}, model={"channels": (4, 4), "hidden": 8})
    >>> scae_jax.train(config, "runs/cnn").classes.tolist()
    Read 5,000 images ...
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """
    folder, parsed = RunFolder(workdir), parse_config(config)
    run, centres = train_in(folder, parsed, data=data, data_dir=data_dir, goal=until, trust=trust)
    centres = run.task.centres(run.params) if centres is None else centres
    return make_model(StoredModel.of(run.task, run.params, run.step, centres))


def train_in(
    folder: RunFolder,
    config: RunConfig,
    *,
    data: Any = None,
    data_dir: Folder = None,
    goal: Goal | None = None,
    trust: Trust = (),
    profile: bool = False,
    command: Command | None = None,
) -> tuple[Run, np.ndarray | None]:
    """The run at its end, and any centres that scoring found."""
    devices, directory = Devices(), resolve_data_dir(data_dir) if data is None else None
    devices.local_batch_size(config.batch_size)
    check_can_run(config.implementation, devices.platform)
    if devices.hosts > 1:  # A restart may number a pod's hosts anew, so the run's holder leads.
        hosts.choose_lead(hosts.together(folder.progress))
        hosts.silence_all_but_lead()
    with contextlib.ExitStack() as stack:
        hosts.on_lead(lambda: stack.enter_context(folder.exclusive()))
        asked, trusted = _with_absolute_paths(config), own_code(config) + listed(trust)
        kept = hosts.ask_lead(lambda: dataclasses.asdict(folder.continued(asked, command, trusted)))
        config = parse_config(kept, among(trusted, folder.path))
        hosts.on_lead(lambda: folder.check_can_continue(config))
        if is_former := fields_of(config) != fields_of(asked):
            print(
                "The config has changed since this run began, and the run keeps its own. For the "
                "present one, use another --workdir."
            )
        task = hosts.together(
            lambda: make_task(config, source_for(config, data, data_dir, folder.record()), devices)
        )
        state = _starting_state(task, folder, trust)
        step = int(state.step)

        if step < config.steps and not (step and goal and goal(task, state.params)):
            task, reason = choose_implementation(task)
            hosts.on_lead(lambda: folder.write_record(config, task, reason, directory, command))
            _announce(task, folder, devices, step)
            if command and not is_former:
                print(score_reached(config, command.config), flush=True)
            state, signal = train_from(state, task, folder, goal, profile)
            if signal:
                print(f"Stopped and saved at step {state.step}. The same command continues.")
                raise Stopped(signal)
            run = Run(task, state.params, int(state.step))
            return run, _score(run, folder)

        run, centres = Run(task, state.params, step), None
        if hosts.ask_lead(lambda: folder.is_scored(config, step)):
            print(
                f"{folder.path} is finished at step {step}; its scores are in report.html. "
                "Ask for more steps to go on, or run evaluate to score it again."
            )
        else:
            centres = _score(run, folder)
        hosts.on_lead(lambda: folder.update_record(config, directory))
    return run, centres


def _with_absolute_paths(config: RunConfig) -> RunConfig:
    """So that the run opens from any folder."""
    fields = fields_of(config)
    paths = {name: fields[name] for name in PATHS if fields.get(name)}
    if (backbone := fields.get("model.backbone")) and Path(str(backbone)).expanduser().is_dir():
        paths["model.backbone"] = backbone
    return config.with_fields(
        {name: str(Path(x).expanduser().absolute()) for name, x in paths.items()}
    )


def _score(run: Run, folder: RunFolder) -> np.ndarray | None:
    release_freed_memory()
    print("Scoring...", flush=True)
    with showing_progress("Scoring"):
        report = run.task.report(run.params)
    hosts.on_lead(lambda: folder.write_report(run.task, report, run.params, run.step))
    return report.centres


def _starting_state(task: Task[Any], folder: RunFolder, trust: Trust) -> TrainState:
    settings = fields_of(task.config) | dict.fromkeys(PATHS, "")
    fingerprint = zlib.crc32(repr((settings, [s.sha256 for s in task.sources])).encode())
    if np.ptp(hosts.gather(np.uint32(fingerprint))):
        raise InputError("The hosts differ in their settings or their data. Give all the same.")

    def restore_or_begin() -> TrainState:
        if record := folder.record():
            record.check_same_data(task)
        if not folder.checkpoints.steps():
            return first_state(task, trust)
        state = folder.checkpoints.restore_latest(abstract_state(task, task.config))
        folder.checkpoints.set_aside_after(int(state.step))
        return state

    return hosts.from_lead(
        hosts.on_lead(restore_or_begin)
        or jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), abstract_state(task, task.config))
    )


def _announce(task: Task[Any], folder: RunFolder, devices: Devices, step: int) -> None:
    print(
        f"{f'Resuming from step {step}' if step else 'Training'} in {folder.path} on "
        f"{len(devices)} x {devices.kinds[0]}{f' of {devices.hosts} hosts' * (devices.hosts > 1)}, "
        f"with the {task.config.implementation_on(devices.platform)} implementation.",
        flush=True,
    )
    if outline := task.outline():
        print(outline, flush=True)
    if unofficial := [source.name for source in task.sources if source.official is False]:
        print(f"Recorded as unofficial, since their contents differ: {', '.join(unofficial)}.")
