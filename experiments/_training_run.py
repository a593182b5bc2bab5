"""Trains in a run folder: resumes, logs, saves and scores."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from experiments._memory import release_freed_memory
from experiments._metrics_log import MetricsLog
from experiments._run_folder import RunFolder
from scae_jax import InputError
from scae_jax.data._files import resolve_data_dir
from scae_jax.ops._dispatch import default_implementation
from scae_jax.tasks import make_task
from scae_jax.tasks._base import RunConfig, Task
from scae_jax.training._devices import Devices
from scae_jax.training._step import Params, TrainState
from scae_jax.training._trainer import DivergedError, Trainer, abstract_state, initial_state

Goal = Callable[[Any, Params], bool]


def train(
    config: RunConfig, folder: RunFolder, data_dir: str | None, goal: Goal | None = None
) -> int:
    """Returns the exit status: 0, or 128 plus the number of the signal that stopped it.

    The run ends early if `goal(task, params)` holds at an evaluation.
    """
    devices = Devices()
    devices.local_batch_size(config.batch_size)
    if config.implementation == "cpu" and devices.platform != "cpu":
        raise InputError(f"implementation 'cpu' cannot run on a {devices.platform}. Use 'auto'.")
    with folder.exclusive():
        folder.check_can_continue(config)
        task = make_task(config, data_dir, devices)
        folder.check_same_data(task)
        if saved := folder.checkpoints.steps():
            state = folder.checkpoints.restore(saved[-1], abstract_state(task, config))
        else:
            state = initial_state(task, config)
        folder.write_record(task, resolve_data_dir(data_dir), devices)
        _announce(task, folder, devices, int(state.step))

        if state.step < config.steps and not (saved and goal and goal(task, state.params)):
            release_freed_memory()
            trainer = Trainer(task, config, devices)
            with _deferred_signals() as signals:
                _train_and_save(task, trainer, state, folder, signals, goal)
            state = trainer.state
            if signals:
                print(f"Stopped and saved at step {state.step}. The same command continues.")
                return 128 + signals[0]
        release_freed_memory()
        print("Scoring...", flush=True)
        folder.write_report(task.report(state.params), int(state.step))
    return 0


def _announce(task: Task[Any], folder: RunFolder, devices: Devices, step: int) -> None:
    implementation = task.implementation or default_implementation(devices.platform)
    print(
        f"{f'Resuming from step {step}' if step else 'Training'} in {folder.path} on "
        f"{len(devices)} x {devices.kinds[0]}, with the {implementation} implementation.",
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


def _progress_bar(task: Task[Any], step: int) -> "tqdm[Any]":
    return tqdm(
        initial=step,
        total=task.config.steps,
        bar_format="{percentage:3.0f}%|{bar}| step {n}/{total}, {remaining} left{postfix}",
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        dynamic_ncols=True,
    )


def _train_and_save(
    task: Task[Any],
    trainer: Trainer,
    state: TrainState,
    folder: RunFolder,
    signals: list[int],
    goal: Goal | None,
) -> None:
    config, start = task.config, int(state.step)
    logged, seconds = start, 0.0
    with (
        contextlib.closing(MetricsLog(folder.path, start)) as log,
        _progress_bar(task, start) as bar,
        _explaining_divergence(folder),
    ):
        for progress in trainer.run(state, should_stop=lambda: bool(signals)):
            if bar.n == start:  # The step has just been compiled.
                release_freed_memory()
                bar.unpause()
            step, seconds = progress.step, seconds + progress.seconds
            seconds_per_step = seconds / (step - logged)
            rate = f"{config.batch_size / seconds_per_step:,.0f} {task.unit}/s"
            bar.set_postfix_str(f"{rate}, loss {progress.metrics['loss']:.6g}", refresh=False)
            bar.update(step - bar.n)
            if not progress.paused:
                continue

            finished = step == config.steps
            if finished or _due(step, config.log_every):
                log.write(step, progress.metrics | {"seconds_per_step": seconds_per_step})
                logged, seconds = step, 0.0
            if _due(step, config.eval_every):
                params = trainer.state.params
                scores = task.monitor(params)
                log.write(step, {f"eval/{name}": value for name, value in scores.items()})
                bar.write(f"step {step}: " + ", ".join(f"{k} {v:.4g}" for k, v in scores.items()))
                finished = finished or bool(goal and goal(task, params))
                release_freed_memory()
            # Last, so that a checkpoint always has every row up to its step.
            stopping = finished or bool(signals)
            if stopping or _due(step, config.checkpoint_every):
                folder.checkpoints.save(trainer.state)
            if stopping:
                return


@contextlib.contextmanager
def _explaining_divergence(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except DivergedError as error:
        saved = folder.checkpoints.steps()
        kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "Nothing was saved."
        raise InputError(
            f"{error} {kept} Try a lower optimizer.learning_rate in another --workdir."
        ) from None


def _due(step: int, interval: int) -> bool:
    return interval > 0 and step % interval == 0
