"""Progress bars, which only the lead host shows."""

import contextlib
import contextvars
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from scae_jax.training import _hosts

_QUIET_SECONDS = 3
_title = contextvars.ContextVar("title", default="")


def progress_bar(**settings: Any) -> "tqdm[Any]":
    """A log gets a line only now and then."""
    interval = 0.2 if sys.stderr.isatty() else 30
    usual = {"mininterval": interval, "maxinterval": 60, "disable": not _hosts.is_lead()}
    return tqdm(**usual | settings, dynamic_ncols=True)


@contextlib.contextmanager
def showing_progress(title: str) -> Iterator[None]:
    """Within this, a pass over many examples has a bar."""
    token = _title.set(title)
    try:
        yield
    finally:
        _title.reset(token)


def bar_of_pass(examples: int) -> "tqdm[Any]":
    """It appears only if the pass takes long."""
    hidden = {} if _title.get() else {"disable": True}
    settings = {"desc": _title.get(), "total": examples, "unit": " examples", "leave": False}
    return progress_bar(**settings, delay=_QUIET_SECONDS, **hidden)
