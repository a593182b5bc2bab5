"""Chooses among an op's implementations."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")

IMPLEMENTATIONS = ("reference", "xla", "cpu")


def default_implementation(platform: str) -> str:
    """What `implementation=None` means in a program compiled for `platform`."""
    return "cpu" if platform == "cpu" else "xla"


def dispatch(
    implementations: Mapping[str, Callable[..., Result]],
    name: str | None,
    *arrays: Any,
    **static: Any,
) -> Result:
    """Calls the named implementation, or the default of the platform being compiled for."""
    bound = {key: functools.partial(call, **static) for key, call in implementations.items()}
    if name is None:
        result: Result = jax.lax.platform_dependent(*arrays, cpu=bound["cpu"], default=bound["xla"])
        return result
    if name not in bound:
        raise ValueError(f"Unknown implementation {name!r}. Use None or one of {list(bound)}.")
    return bound[name](*arrays)
