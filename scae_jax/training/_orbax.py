"""Orbax for one host's own arrays.

Among many hosts Orbax waits for all of them, and wants a file system that they share. So there it
runs in a helper process, which knows of no other host.
"""

import atexit
import contextlib
import functools
import logging
import multiprocessing
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import jax
import numpy as np

KEPT = 2
_METADATA_BYTES = 2**18


def save(folder: Path, step: int, arrays: dict[str, Any]) -> None:
    """Adds `folder/STEP`, whole or not at all, and removes all but the last few steps."""
    _call(_save, folder.resolve(), step, arrays)  # Orbax fails late on relative paths.


def load(path: Path) -> dict[str, Any]:
    return dict(_call(_load, path.resolve()))


def _save(folder: Path, step: int, arrays: dict[str, Any]) -> None:
    from orbax.checkpoint import v1 as ocp

    latest = ocp.training.preservation_policies.LatestN(KEPT)
    try:
        with ocp.training.Checkpointer(
            folder, preservation_policy=latest, cleanup_tmp_directories=True
        ) as checkpointer:
            _require_room(folder, sum(x.nbytes for x in arrays.values()) + _METADATA_BYTES)
            checkpointer.save(step, arrays, force=True)
    except Exception:
        for unfinished in folder.glob(f"{step}.orbax-checkpoint-tmp*"):  # It may fill the disk.
            shutil.rmtree(unfinished, ignore_errors=True)
        raise


def _require_room(folder: Path, size: int) -> None:
    """When one of Orbax's writes fails the others go on, to print tracebacks and leave files.

    A trial write also meets quotas, which a disk's free space does not show.
    """
    with tempfile.TemporaryFile(dir=folder) as trial:
        trial.write(bytes(size))


def _load(path: Path) -> Any:
    from orbax.checkpoint import v1 as ocp

    # Without these, it would look for the devices that an array was saved from.
    like = {name: np.empty(x.shape, x.dtype) for name, x in ocp.metadata(path).metadata.items()}
    with _without_echoes():
        return ocp.load(path, like)


@contextlib.contextmanager
def _without_echoes() -> Iterator[None]:
    """When one read fails, each of the others prints a traceback as it finds its event loop closed.

    They go on after the error is raised, so the filters are then left in place.
    """
    usual, log = sys.unraisablehook, logging.getLogger("asyncio")

    def is_news(record: logging.LogRecord) -> bool:
        return "exception was never retrieved" not in record.getMessage()

    def report(failure: Any) -> None:
        if str(failure.exc_value) != "Event loop is closed":
            usual(failure)

    sys.unraisablehook = report
    log.addFilter(is_news)
    yield
    sys.unraisablehook = usual
    log.removeFilter(is_news)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    if jax.process_count() == 1:
        return function(*arguments)
    _helper().send((function, arguments))
    result, problem = _helper().recv()
    if problem:
        raise OSError(problem)
    return result


@functools.cache
def _helper() -> Connection:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=_serve, args=[theirs], daemon=True).start()
    atexit.register(ours.close)  # Before multiprocessing waits for the helper.
    return ours


def _serve(requests: Connection) -> None:
    """Ends when the trainer does, and not before: a signalled trainer still has to save."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    jax.config.update("jax_platforms", "cpu")
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, arguments = requests.recv()
            try:
                answer: tuple[Any, str | None] = function(*arguments), None
            except Exception as error:
                answer = None, repr(error)
            requests.send(answer)
