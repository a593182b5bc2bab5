"""Joins a kernel's forward and backward passes into one function."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

Arrays = dict[str, jax.Array]
Result = TypeVar("Result")


def from_passes(
    forward: Callable[..., tuple[Result, Any]], backward: Callable[..., Any], *static: int
) -> Callable[..., Result]:
    """They are as for `defvjp`, and the arguments at the `static` places are no arrays."""
    result = functools.wraps(forward)(lambda *arguments: forward(*arguments)[0])
    function = jax.custom_vjp(result, static)
    function.defvjp(forward, backward)
    return function
