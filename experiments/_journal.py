"""The progress bar and the log of a run, which the lead host keeps."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from tqdm import tqdm

from experiments._metrics_log import MetricsLog
from experiments._run_folder import RunFolder
from scae_jax.tasks._base import Task
from scae_jax.training._trainer import Progress


class Journal:
    def __init__(self, task: Task[Any], log: MetricsLog, bar: "tqdm[Any]") -> None:
        self._task, self._log, self._bar = task, log, bar
        self._start = self._logged = bar.n
        self._seconds = 0.0  # Of training since the last row.

    def advance(self, progress: Progress, write_row: bool) -> None:
        bar, self._seconds = self._bar, self._seconds + progress.seconds
        if bar.n == self._start:  # The step has just been compiled.
            bar.unpause()
        seconds_per_step = self._seconds / (progress.step - self._logged)
        rate = f"{self._task.config.batch_size / seconds_per_step:,.0f} {self._task.unit}/s"
        bar.set_postfix_str(f"{rate}, loss {progress.metrics['loss']:.6g}", refresh=False)
        bar.update(progress.step - bar.n)
        if write_row:
            self._log.write(
                progress.step, progress.metrics | {"seconds_per_step": seconds_per_step}
            )
            self._logged, self._seconds = progress.step, 0.0

    def note_scores(self, step: int, scores: Mapping[str, float]) -> None:
        self._log.write(step, {f"eval/{name}": value for name, value in scores.items()})
        self._bar.write(f"step {step}: " + ", ".join(f"{k} {v:.4g}" for k, v in scores.items()))


@contextlib.contextmanager
def open_journal(task: Task[Any], folder: RunFolder, step: int) -> Iterator[Journal]:
    with (
        contextlib.closing(MetricsLog(folder.path, step)) as log,
        tqdm(
            initial=step,
            total=task.config.steps,
            bar_format="{percentage:3.0f}%|{bar}| step {n}/{total}, {remaining} left{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
            dynamic_ncols=True,
        ) as bar,
    ):
        yield Journal(task, log, bar)
