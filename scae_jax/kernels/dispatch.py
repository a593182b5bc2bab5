"""Chooses among an op's implementations."""

import functools
import os
import typing
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import jax

from scae_jax import InputError
from scae_jax.kernels.cpu.native import header
from scae_jax.kernels.cuda.runtime import interpreter
from scae_jax.kernels.sharding import by_shares, partitioned

Result = TypeVar("Result")

Implementation = Literal[
    "reference", "xla", "cpu", "gpu", "tpu", "gpu_interpreted", "tpu_interpreted"
]
IMPLEMENTATIONS: tuple[str, ...] = typing.get_args(Implementation)
_PLATFORMS = ("cpu", "gpu", "tpu")
_IS_POSIX = os.name == "posix"  # The handlers call its C library.


class FallbackWarning(RuntimeWarning):
    """Kernels cannot be used here, so `xla` computes the same results more slowly."""


def why_not(name: str) -> str | None:
    """What keeps an implementation's kernels from loading in this installation, if anything."""
    if name not in ("cpu", "gpu", "gpu_interpreted"):
        return None
    if not _IS_POSIX:
        return "they need a POSIX system, such as Linux or macOS"
    if difference := header.first_difference(header.installed()):
        return f"jax {jax.__version__} has changed `{difference}` in its interface to them"
    if name == "gpu_interpreted" and not interpreter.compiler():
        return "interpreting them needs a C++ compiler, as `c++` or in $CXX"
    return None


def usable(name: str) -> str:
    """`name`; or "xla", with a warning, where its kernels cannot load."""
    if reason := why_not(name):
        warn_of_fallback(name, reason)
    return "xla" if reason else name


def warn_of_fallback(name: str, reason: str) -> None:
    message = f"The {name} kernels cannot be used: {reason}. Using xla, which is slower."
    warnings.warn(message, FallbackWarning, stacklevel=1)


def default_implementation(platform: str) -> str:
    """What `implementation=None` means in a program compiled for `platform`."""
    return usable("cpu") if platform == "cpu" else "xla"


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
    axes: Any = 0,
    out_axis: int = 0,
    **static: Any,
) -> Result:
    """Calls the named implementation, or the default of the platform being compiled for.

    "xla" stands in for any that the op lacks. "gpu" and "tpu" take `interpret`, and so serve two
    names each. `axes` and `out_axis` say where the examples are, as `sharding.py` explains.
    """
    if name is not None and name not in IMPLEMENTATIONS:
        raise ValueError(f"Unknown implementation {name!r}. Use None or one of {IMPLEMENTATIONS}.")

    def bound(name: str) -> Callable[..., Result]:
        kind = name.removesuffix("_interpreted")
        if kind not in implementations or kind not in _PLATFORMS:
            return functools.partial(implementations.get(kind, implementations["xla"]), **static)
        mode = {} if kind == "cpu" else {"interpret": kind != name}
        kernels = functools.partial(implementations[kind], **static, **mode)
        return partitioned(kernels, axes, out_axis)

    def by_platform(*arrays: Any) -> Any:
        on_cpu = bound(default_implementation("cpu"))
        return jax.lax.platform_dependent(*arrays, cpu=on_cpu, default=bound("xla"))

    with jax.named_scope(op):
        chosen = by_platform if name is None else bound(usable(name))
        return by_shares(chosen, arrays, axes, out_axis)
