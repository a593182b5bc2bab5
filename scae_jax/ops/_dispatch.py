"""Chooses among an op's implementations."""

import functools
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import jax

from scae_jax._errors import InputError

Result = TypeVar("Result")

Implementation = Literal[
    "reference", "xla", "cpu", "gpu", "tpu", "gpu_interpreted", "tpu_interpreted"
]
IMPLEMENTATIONS: tuple[str, ...] = typing.get_args(Implementation)
_PLATFORMS = ("cpu", "gpu", "tpu")


def default_implementation(platform: str) -> str:
    """What `implementation=None` means in a program compiled for `platform`."""
    return "cpu" if platform == "cpu" else "xla"


def check_can_run(name: str | None, platform: str) -> None:
    if name in _PLATFORMS and name != platform:
        raise InputError(
            f"The {name} implementation cannot run on a {platform}. Use {platform} or xla."
        )


def dispatch(
    op: str,
    implementations: Mapping[str, Callable[..., Result]],
    name: str | None,
    *arrays: Any,
    **static: Any,
) -> Result:
    """Calls the named implementation, or the default of the platform being compiled for."""
    if name is not None and name not in IMPLEMENTATIONS:
        raise ValueError(f"Unknown implementation {name!r}. Use None or one of {IMPLEMENTATIONS}.")
    bound = {key: functools.partial(call, **static) for key, call in implementations.items()}
    with jax.named_scope(op):
        if name is not None:
            return bound[name](*arrays)
        result: Result = jax.lax.platform_dependent(*arrays, cpu=bound["cpu"], default=bound["xla"])
        return result
