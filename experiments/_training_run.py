"""Trains in a run folder: resumes, logs, saves and scores. Every host runs all of this."""

import contextlib
import functools
import signal
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments._journal import open_journal
from experiments._memory import release_freed_memory
from experiments._run_folder import RunFolder
from scae_jax import InputError
from scae_jax.data._files import resolve_data_dir
from scae_jax.ops._dispatch import check_can_run
from scae_jax.tasks import make_task
from scae_jax.tasks._base import RunConfig, Task
from scae_jax.training import _hosts as hosts
from scae_jax.training._devices import Devices
from scae_jax.training._step import Params, TrainState
from scae_jax.training._trainer import (
    DivergedError,
    Progress,
    Trainer,
    abstract_state,
    initial_state,
)

Goal = Callable[[Any, Params], bool]

_WARM_UP_DISPATCHES, _PROFILED_DISPATCHES = 2, 3


class RunDivergedError(InputError):
    pass


def train(
    config: RunConfig,
    folder: RunFolder,
    data_dir: str | None,
    goal: Goal | None = None,
    profile: bool = False,
) -> int:
    """Returns the exit status: 0, or 128 plus the number of the signal that stopped it.

    The run ends early if `goal(task, params)` holds at an evaluation.
    """
    devices = Devices()
    devices.local_batch_size(config.batch_size)
    check_can_run(config.implementation, devices.platform)
    with contextlib.ExitStack() as stack:
        hosts.on_lead(lambda: stack.enter_context(folder.exclusive()))
        hosts.on_lead(lambda: folder.check_can_continue(config))
        task = hosts.together(lambda: make_task(config, data_dir, devices))
        state = _starting_state(task, folder)
        hosts.on_lead(lambda: folder.write_record(task, resolve_data_dir(data_dir), devices))
        _announce(task, folder, devices, int(state.step))

        if state.step < config.steps and not (state.step and goal and goal(task, state.params)):
            release_freed_memory()
            trainer = Trainer(task, config, devices)
            with _deferred_signals() as signals, _explaining_divergence(folder):
                reports = trainer.run(state, should_stop=lambda: bool(signals))
                if profile and hosts.is_lead():
                    reports = _profiled(reports, folder.path / "profile")
                with contextlib.closing(reports):  # type: ignore[type-var]
                    _follow(reports, task, trainer, int(state.step), folder, goal)
            state = trainer.state
            if number := int(hosts.gather(signals[0] if signals else 0).max()):
                print(f"Stopped and saved at step {state.step}. The same command continues.")
                return 128 + number
        release_freed_memory()
        print("Scoring...", flush=True)
        report = task.report(state.params)
        hosts.on_lead(lambda: folder.write_report(task, report, state.params, int(state.step)))
    return 0


def _starting_state(task: Task[Any], folder: RunFolder) -> TrainState:
    settings = task.config.with_fields({"data.path": ""}) if task.facts else task.config
    fingerprint = zlib.crc32(repr((settings, [s.sha256 for s in task.sources])).encode())
    if np.ptp(hosts.gather(np.uint32(fingerprint))):
        raise InputError("The hosts differ in their settings or their data. Give all the same.")

    def restore_or_begin() -> TrainState:
        folder.check_same_data(task)
        if saved := folder.checkpoints.steps():
            return folder.checkpoints.restore(saved[-1], abstract_state(task, task.config))
        state: TrainState = jax.device_get(initial_state(task, task.config))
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
    if unofficial := [source.name for source in task.sources if source.official is False]:
        print(f"Recorded as unofficial, since their contents differ: {', '.join(unofficial)}.")


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM instead of dying, so that the run can save first."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _profiled(reports: Iterator[Progress], folder: Path) -> Iterator[Progress]:
    with contextlib.ExitStack() as tracing:
        for count, progress in enumerate(reports, 1):
            if count == _WARM_UP_DISPATCHES:
                tracing.callback(
                    print, f"The profile is in {folder}; open it with XProf or Perfetto."
                )
                tracing.enter_context(jax.profiler.trace(folder, create_perfetto_trace=True))
            elif count == _WARM_UP_DISPATCHES + _PROFILED_DISPATCHES:
                tracing.close()
            yield progress


def _follow(
    reports: Iterator[Progress],
    task: Task[Any],
    trainer: Trainer,
    start: int,
    folder: RunFolder,
    goal: Goal | None,
) -> None:
    config = task.config
    with contextlib.ExitStack() as stack:
        journal = hosts.on_lead(lambda: stack.enter_context(open_journal(task, folder, start)))
        for count, progress in enumerate(reports):
            step, finished = progress.step, progress.step == config.steps
            if count == 0:  # The step has just been compiled.
                release_freed_memory()
            if journal:
                journal.advance(progress, write_row=finished or _due(step, config.log_every))
            if not progress.paused:
                continue
            if _due(step, config.eval_every):
                params = trainer.state.params
                scores = task.monitor(params)
                if journal:
                    journal.note_scores(step, scores)
                finished = finished or bool(goal and goal(task, params))
                release_freed_memory()
            # Last, so that a checkpoint always has every row up to its step.
            if finished or progress.stopping or _due(step, config.checkpoint_every):
                hosts.on_lead(functools.partial(folder.checkpoints.save, trainer.state))
            if finished:
                return


@contextlib.contextmanager
def _explaining_divergence(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except DivergedError as error:
        saved = folder.checkpoints.steps()
        kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "Nothing was saved."
        raise RunDivergedError(
            f"{error} {kept} Try a lower optimizer.learning_rate in another --workdir."
        ) from None


def _due(step: int, interval: int) -> bool:
    return interval > 0 and step % interval == 0
