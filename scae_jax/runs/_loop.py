"""Follows the trainer from pause to pause: logs, evaluates and saves. Every host runs this."""

import contextlib
import ctypes
import platform
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

from scae_jax._files.paths import copy_files
from scae_jax.kernels.cpu.native.call import usable_cores
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._journal import Journal
from scae_jax.runs._signals import on_signals
from scae_jax.tasks import Task
from scae_jax.training import _hosts as hosts
from scae_jax.training._progress import showing_progress
from scae_jax.training._step import Params, TrainState
from scae_jax.training._trainer import DivergedError, Progress, Trainer

Goal = Callable[[Any, Params], bool]

_WARM_UP_DISPATCHES, _PROFILED_DISPATCHES = 2, 3


def train_from(
    state: TrainState, task: Task[Any], folder: RunFolder, goal: Goal | None, profile: bool
) -> tuple[TrainState, int]:
    """The last state, which is saved, and the number of the signal that stopped it, or 0."""
    release_freed_memory()
    signals: list[int] = []  # They wait, so that the run can save first.
    config, trainer = task.config, Trainer(task, task.config, task.devices)
    with contextlib.ExitStack() as stack:
        warmed = _warm_up(task, state.params, stack)
        stack.enter_context(on_signals(signals.append))
        reports = trainer.run(state, should_stop=lambda: bool(signals))
        if profile and hosts.is_lead():
            reports = _profiled(reports, folder.path / "profile")
        stack.enter_context(contextlib.closing(reports))  # type: ignore[type-var]
        journal = hosts.on_lead(lambda: Journal(task, folder, int(state.step), stack))

        def write(method: Callable[..., None], *arguments: Any) -> None:
            """All hosts stop if the lead cannot."""
            hosts.on_lead(lambda: method(journal, *arguments))

        try:
            for count, progress in enumerate(reports):
                step, finished = progress.step, progress.step == config.steps
                if count == 0:  # The step has just been compiled.
                    release_freed_memory()
                if journal:
                    journal.advance(progress, is_quiet=warmed.done())
                if not progress.paused:
                    continue
                if finished or _due(step, config.log_every):
                    write(Journal.note_metrics, progress)
                if _due(step, config.eval_every) or _due(step, config.revise_every):
                    warmed.result()  # scikit-learn's limits on threads hold for the whole process.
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
        except DivergedError as error:
            write(Journal.keep_last_rows)
            saved = folder.checkpoints.steps()
            kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "Nothing was saved."
            raise DivergedError(
                f"{error} {kept} Try a lower optimizer.learning_rate in another --workdir."
            ) from None
        write(Journal.finish_saving)
    if not (signal := int(hosts.gather(signals[0] if signals else 0).max())):
        hosts.on_lead(lambda: folder.add_to_record({"costs": trainer.costs()}))
    return trainer.state, signal


def _warm_up(task: Task[Any], params: Params, stack: contextlib.ExitStack) -> Future[None]:
    """Fills the caches of scoring beside the steps. If a job fails, scoring meets its error too."""
    thread = ThreadPoolExecutor(1, "warming")
    stack.callback(thread.shutdown, cancel_futures=True)
    if usable_cores() > 1:  # On one, it would only blur the steps' times.
        for job in task.warm_ups(params):
            thread.submit(job)
    return thread.submit(lambda: None)  # It ends after them, and has no error.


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
