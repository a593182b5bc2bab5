"""How a run answers Ctrl-C and SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run, which was saved first. `status` is the usual exit status."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.status = 128 + signal


def stop(number: int) -> NoReturn:
    raise Stopped(number)


@contextlib.contextmanager
def on_signals(answer: Callable[[int], None]) -> Iterator[None]:
    """Meanwhile either signal calls `answer` with its number, and does not kill the process."""
    previous = {
        number: signal.signal(number, lambda number, _: answer(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()  # No other can have handlers.
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
