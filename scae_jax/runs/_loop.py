"""Follows the trainer from pause to pause: logs, evaluates and saves. Every host runs this."""

import contextlib
import ctypes
import platform
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from scae_jax import InputError
from scae_jax._files.paths import copy_files
from scae_jax.kernels.cpu.native.call import usable_cores
from scae_jax.runs._background import Background
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._journal import Journal, open_journal
from scae_jax.runs._signals import on_signals
from scae_jax.tasks import Task
from scae_jax.training import _hosts as hosts
from scae_jax.training._progress import showing_progress
from scae_jax.training._step import Params, TrainState
from scae_jax.training._trainer import DivergedError, Progress, Trainer

Goal = Callable[[Any, Params], bool]

_WARM_UP_DISPATCHES, _PROFILED_DISPATCHES = 2, 3


class RunDivergedError(InputError):
    pass


def train_from(
    state: TrainState, task: Task[Any], folder: RunFolder, goal: Goal | None, profile: bool
) -> tuple[TrainState, int]:
    """The last state, which is saved, and the number of the signal that stopped it, or 0."""
    release_freed_memory()
    signals: list[int] = []  # They wait, so that the run can save first.
    with contextlib.ExitStack() as stack:
        warming = Background()
        stack.callback(warming.close, finish=False)
        if usable_cores() > 1:  # On one, it would only blur the steps' times.
            warming.start_early(task.warm_ups(state.params))
        trainer = Trainer(task, task.config, task.devices)
        stack.enter_context(on_signals(signals.append))
        reports = trainer.run(state, should_stop=lambda: bool(signals))
        if profile and hosts.is_lead():
            reports = _profiled(reports, folder.path / "profile")
        try:
            with contextlib.closing(reports):  # type: ignore[type-var]
                _follow(reports, task, trainer, int(state.step), folder, goal, warming)
        except DivergedError as error:
            saved = folder.checkpoints.steps()
            kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "Nothing was saved."
            raise RunDivergedError(
                f"{error} {kept} Try a lower optimizer.learning_rate in another --workdir."
            ) from None
    if not (signal := int(hosts.gather(signals[0] if signals else 0).max())):
        hosts.on_lead(lambda: folder.add_to_record({"costs": trainer.costs()}))
    return trainer.state, signal


def _follow(
    reports: Iterator[Progress],
    task: Task[Any],
    trainer: Trainer,
    start: int,
    folder: RunFolder,
    goal: Goal | None,
    warming: Background,
) -> None:
    config = task.config
    with contextlib.ExitStack() as stack:
        journal = hosts.on_lead(lambda: stack.enter_context(open_journal(task, folder, start)))

        def write(method: Callable[..., None], *arguments: Any) -> None:
            """All hosts stop if the lead cannot."""
            hosts.on_lead(lambda: method(journal, *arguments))

        def keep_rows_of_divergence(kind: object, *_: object) -> None:
            if kind is DivergedError:
                write(Journal.keep_last_rows)

        stack.push(keep_rows_of_divergence)
        for count, progress in enumerate(reports):
            step, finished = progress.step, progress.step == config.steps
            if count == 0:  # The step has just been compiled.
                release_freed_memory()
            if journal:
                journal.advance(progress, is_quiet=not warming.is_busy)
            if not progress.paused:
                continue
            if finished or _due(step, config.log_every):
                write(Journal.note_metrics, progress)
            if _due(step, config.eval_every) or _due(step, config.revise_every):
                warming.wait()  # scikit-learn's limits on threads hold for the whole process.
            if _due(step, config.eval_every):
                params = trainer.state.params
                with showing_progress("Scoring"):
                    write(Journal.note_scores, step, task.monitor(params))
                finished = finished or bool(goal and goal(task, params))
                release_freed_memory()
            # Last, so that a checkpoint always has every row up to its step.
            if finished or progress.stopping or _due(step, config.checkpoint_every):
                write(Journal.start_saving, trainer.state)
            if finished:
                break
        write(Journal.finish_saving)


def _profiled(reports: Iterator[Progress], folder: Path) -> Iterator[Progress]:
    with contextlib.ExitStack() as tracing:
        for count, progress in enumerate(reports, 1):
            if count == _WARM_UP_DISPATCHES:
                advice = f"The profile is in {folder}; open it with XProf or Perfetto."
                tracing.callback(print, advice)
                on_disk = Path(tracing.enter_context(tempfile.TemporaryDirectory()))
                tracing.callback(copy_files, on_disk, folder)
                tracing.enter_context(jax.profiler.trace(on_disk, create_perfetto_trace=True))
            elif count == _WARM_UP_DISPATCHES + _PROFILED_DISPATCHES:
                tracing.close()
            yield progress


def release_freed_memory() -> None:
    """Returns what the compiler left behind, which is hundreds of megabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _due(step: int, interval: int) -> bool:
    return interval > 0 and step % interval == 0
