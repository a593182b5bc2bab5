"""Agreement among the processes of one run. With a single process, nothing is sent."""

import json
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from scae_jax import InputError

Result = TypeVar("Result")

_lead = 0


def is_lead() -> bool:
    """The lead is the only host that writes the run folder."""
    return jax.process_index() == _lead


def choose_lead(claim: int) -> None:
    """The host with the highest claim leads from now on. A tie leaves the lead where it is."""
    global _lead
    claims = gather(np.int32(claim))
    if claims[_lead] < claims.max():
        _lead = int(claims.argmax())


def silence_all_but_lead() -> None:
    sys.stdout.flush()
    sys.stdout = sys.__stdout__ if is_lead() else Path(os.devnull).open("w")  # noqa: SIM115
    logging.getLogger("scae_jax").setLevel(logging.INFO if is_lead() else logging.ERROR)


def gather(tree: Any) -> Any:
    """Every host's arrays, stacked along a new first axis."""
    return multihost_utils.process_allgather(tree)


def gather_json(value: Any) -> list[Any]:
    """Every host's value."""
    text = json.dumps(value).encode()
    longest = int(gather(np.int32(len(text))).max())
    size = 1 << max(longest, 255).bit_length()  # Each size costs a compilation.
    return [json.loads(row.tobytes()) for row in gather(np.frombuffer(text.ljust(size), np.uint8))]


def from_lead(tree: Result) -> Result:
    """The lead's arrays. The others pass any of the same shapes."""
    return jax.device_get(multihost_utils.broadcast_one_to_all(tree, is_lead()))


def together(action: Callable[[], Result]) -> Result:
    """Runs `action` on every host. If one meets bad input or a failing disk, all raise that."""
    if jax.process_count() == 1:
        return action()
    try:
        result, problem = action(), None
    except (InputError, OSError) as error:
        problem = str(error)
    for sent in gather_json(problem):
        if sent is not None:
            raise InputError(sent)
    return result


def on_lead(action: Callable[[], Result]) -> Result | None:
    """Runs `action` on the lead while the others wait, and get None."""
    return together(lambda: action() if is_lead() else None)


def ask_lead(question: Callable[[], Result]) -> Result:
    """Runs `question` on the lead, and gives all hosts its answer, which JSON must hold."""
    return gather_json(on_lead(question))[_lead]
