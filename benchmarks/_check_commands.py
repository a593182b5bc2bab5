"""A command of the GPU check, which runs in the background until it ends or its time is up."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

from benchmarks._child import CHECKOUT
from benchmarks._results import failure

_KEPT_CHARACTERS = 20_000


class Command:
    """With a `report`, it is pytest, and passes only if some test really ran."""

    def __init__(
        self,
        words: Sequence[str],
        log: Path,
        report: Path | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._words, self._log, self._report = list(words), log, report
        self._environment = os.environ | {"PYTHONUNBUFFERED": "1"} | dict(environment or {})
        self._process: subprocess.Popen[bytes] | None = None
        self._problem: str | None = None

    def __enter__(self) -> Self:
        with self._log.open("wb") as log:
            try:
                self._process = subprocess.Popen(
                    self._words,
                    cwd=CHECKOUT,
                    env=self._environment,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                self._problem = failure(error)
        return self

    def __exit__(self, *_: object) -> None:
        if self._process and self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # With its workers.
            self._process.wait()

    def result(self, deadline: float) -> dict[str, Any]:
        problem, counts = self._problem, {}
        try:
            if self._process and (status := self._process.wait(deadline - time.monotonic())):
                problem = f"It ended with status {status}."
        except subprocess.TimeoutExpired:
            self.__exit__()
            problem = "Its time ran out."
        if self._report and self._report.exists():
            totals = ElementTree.parse(self._report).getroot()[0].attrib
            counts = {
                name: int(totals[name]) for name in ("tests", "failures", "errors", "skipped")
            }
        if self._report and counts.get("tests") == counts.get("skipped"):
            problem = problem or "No test ran."
        output = self._log.read_text(errors="replace")[-_KEPT_CHARACTERS:]
        result = {"passed": not problem, "command": self._words, **counts, "output": output}
        return result | ({"problem": problem} if problem else {})
