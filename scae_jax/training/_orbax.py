"""Orbax for one host's own arrays.

Among many hosts Orbax waits for all of them, and wants a file system that they share. So there it
runs in a helper process, which knows of no other host.
"""

import atexit
import contextlib
import functools
import multiprocessing
import signal
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp


def save(path: Path, arrays: dict[str, Any]) -> None:
    _call("save", path, arrays)


def load(path: Path, like: dict[str, Any]) -> dict[str, Any]:
    return dict(_call("load", path, like))


def _call(name: str, *arguments: Any) -> Any:
    if jax.process_count() == 1:
        return getattr(ocp, name)(*arguments)
    _helper().send((name, arguments))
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
            name, arguments = requests.recv()
            try:
                answer: tuple[Any, str | None] = getattr(ocp, name)(*arguments), None
            except Exception as error:
                answer = None, repr(error)
            requests.send(answer)
