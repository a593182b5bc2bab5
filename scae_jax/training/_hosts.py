"""Agreement among the processes of one run. With a single process, nothing is sent."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from scae_jax._errors import InputError

Result = TypeVar("Result")

_LONGEST_MESSAGE = 4096


def is_lead() -> bool:
    """The lead is the only host that reads or writes the run folder."""
    return jax.process_index() == 0


def gather(tree: Any) -> Any:
    """Every host's arrays, stacked along a new first axis."""
    if jax.process_count() == 1:
        return jax.tree.map(lambda x: np.asarray(x)[None], tree)
    return multihost_utils.process_allgather(tree)


def from_lead(tree: Result) -> Result:
    """The lead's arrays. The others pass any of the same shapes."""
    if jax.process_count() == 1:
        return tree
    shared: Result = jax.device_get(multihost_utils.broadcast_one_to_all(tree))
    return shared


def together(action: Callable[[], Result]) -> Result:
    """Runs `action` on every host. If one of them meets an `InputError`, all raise it."""
    if jax.process_count() == 1:
        return action()
    try:
        result, message = action(), b""
    except InputError as error:
        message = str(error).encode(errors="replace")[:_LONGEST_MESSAGE]
    for sent in gather(np.frombuffer(message.ljust(_LONGEST_MESSAGE), np.uint8)):
        if text := sent.tobytes().decode(errors="replace").strip():
            raise InputError(text)
    return result


def on_lead(action: Callable[[], Result]) -> Result | None:
    """Runs `action` on the lead while the others wait, and get None."""
    return together(lambda: action() if is_lead() else None)
