"""The host's work while training goes on: saving, and getting ready to score."""

import concurrent.futures
from collections.abc import Callable, Iterable


class Background:
    """Does jobs in a thread, in their order. A job's error is raised by the next call here."""

    def __init__(self) -> None:
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "background")
        self._job: concurrent.futures.Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._job and not self._job.done())

    def start(self, job: Callable[[], None]) -> None:
        """Waits for the job before, so that a slow disk cannot pile up states in memory."""
        self.wait()
        self._job = self._thread.submit(job)

    def start_early(self, jobs: Iterable[Callable[[], object]]) -> None:
        """Work that only fills caches. If one fails, whoever needs it will meet the error again."""

        for job in jobs:
            self._thread.submit(job)
        self._job = self._thread.submit(lambda: None)  # It ends after them, and has no error.

    def check(self) -> None:
        if not self.is_busy:
            self.wait()

    def wait(self) -> None:
        job, self._job = self._job, None
        if job:
            job.result()

    def close(self, *, finish: bool = True) -> None:
        """Lets the running job end, without hiding an error that is already on its way."""
        self._thread.shutdown(cancel_futures=not finish)
