"""The progress bar, the log and the checkpoints of a run, which the lead host keeps."""

import collections
import contextlib
import statistics
import sys
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from scae_jax.runs._folder import RunFolder
from scae_jax.runs._metrics_log import MetricsLog
from scae_jax.runs._outlook import duration, seconds_left, time_ahead
from scae_jax.tasks import Task
from scae_jax.training._progress import progress_bar
from scae_jax.training._step import TrainState
from scae_jax.training._trainer import Progress

_DISPATCHES_TO_TIME, _REMEMBERED_DISPATCHES = 5, 25
_FORWARD_SHARE = 1 / 3  # Of a step.
_BAR = "{percentage:3.0f}%|{bar}| step {n}/{total}{postfix}"


class Journal:
    def __init__(
        self, task: Task[Any], folder: RunFolder, step: int, stack: contextlib.ExitStack
    ) -> None:
        """It continues after `step`. Closing `stack` ends its bar, and waits for its last save."""
        self._task, self._folder, self._logged = task, folder, step
        self._log = MetricsLog(folder.path, step)
        self._saver = stack.enter_context(ThreadPoolExecutor(1, "saving"))
        self._saving: Future[None] | None = None
        bar = progress_bar(initial=step, total=task.config.steps, bar_format=_BAR)
        self._bar = stack.enter_context(bar)
        self._seconds = 0.0  # Of training since the last row.
        self._warned: set[str] = set()
        self._speeds = collections.deque[float](maxlen=_REMEMBERED_DISPATCHES)
        self._quiet_dispatches = 0

    def advance(self, progress: Progress, is_quiet: bool) -> None:
        """`is_quiet` says that no other work of the host's slows the steps."""
        bar, self._seconds = self._bar, self._seconds + progress.seconds
        self._quiet_dispatches += is_quiet
        if is_quiet and self._quiet_dispatches == 1:
            self._speeds.clear()
        self._speeds.append(progress.seconds / (progress.step - bar.n))
        config, pace = self._task.config, statistics.median(self._speeds)
        scoring = self._task.scoring_time(_FORWARD_SHARE * pace / config.batch_size)
        ahead = config, progress.step, pace, scoring
        if is_quiet and self._quiet_dispatches == _DISPATCHES_TO_TIME:
            bar.write(time_ahead(*ahead))
            sys.stdout.flush()
        rate, loss = config.batch_size / self._seconds_per_step(progress), progress.metrics["loss"]
        left = duration(seconds_left(*ahead))
        postfix = f"{left} left, {rate:,.0f} {self._task.unit}/s, loss {loss:.6g}"
        bar.set_postfix_str(postfix, refresh=False)
        bar.update(progress.step - bar.n)

    def note_metrics(self, progress: Progress) -> None:
        if self._saving and self._saving.done():
            self.finish_saving()
        timing = {"seconds_per_step": self._seconds_per_step(progress)}
        self._log.write(progress.step, progress.metrics | timing)
        self._logged, self._seconds = progress.step, 0.0
        self._warn(progress.step, progress.metrics)

    def note_scores(self, step: int, scores: Mapping[str, float]) -> None:
        scores = {name: float(value) for name, value in scores.items()}
        row = {f"eval/{name}": value for name, value in scores.items()}
        self._log.write(step, row)
        self._bar.write(f"step {step}: " + ", ".join(f"{k} {v:.4g}" for k, v in scores.items()))
        self._warn(step, row)

    def start_saving(self, state: TrainState) -> None:
        def save() -> None:
            self._log.upload()  # First, so that a checkpoint always has every row up to its step.
            self._folder.checkpoints.save(state)

        self.finish_saving()  # So that a slow disk cannot pile up states in memory.
        self._saving = self._saver.submit(save)

    def finish_saving(self) -> None:
        """Raises the error of a save that failed."""
        if self._saving:
            self._saving.result()

    def keep_last_rows(self) -> None:
        """Those after the last checkpoint, which show how a run diverged."""
        self.finish_saving()
        self._log.upload()

    def _warn(self, step: int, row: Mapping[str, float]) -> None:
        for kind, text in self._task.diagnose({**row, "step": step}).items():
            if kind not in self._warned:
                self._warned.add(kind)
                self._bar.write(f"WARNING at step {step}: {text}")

    def _seconds_per_step(self, progress: Progress) -> float:
        return self._seconds / (progress.step - self._logged)
