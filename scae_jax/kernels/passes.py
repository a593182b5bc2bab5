"""Joins a kernel's forward and backward passes into one function."""

import functools
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import jax

Arrays = dict[str, jax.Array]
Spec = jax.ShapeDtypeStruct
Specs = dict[str, Spec]
Result = TypeVar("Result")


def from_passes(
    forward: Callable[..., tuple[Result, Any]], backward: Callable[..., Any], *static: int
) -> Callable[..., Result]:
    """They are as for `defvjp`, and the arguments at the `static` places are no arrays."""
    result = functools.wraps(forward)(lambda *arguments: forward(*arguments)[0])
    function = jax.custom_vjp(result, static)
    function.defvjp(forward, backward)
    return function


def through_kernels(
    forward: Callable[..., Arrays],
    backward: Callable[..., Arrays],
    learned: Arrays,
    fixed: Arrays,
    kept: Collection[str] = (),
    **options: Any,
) -> Arrays:
    """What `forward(arrays, **options)` finds, less what is `kept` for the backward pass.

    `backward(arrays, wanted, **options)` also has those, and "d_<name>" for each result. It finds
    the `wanted` arrays, which are "d_<name>" for each learned one.
    """
    wanted = {f"d_{name}": Spec(x.shape, x.dtype) for name, x in learned.items()}

    def results(learned: Arrays, fixed: Arrays) -> tuple[Arrays, Arrays]:
        found = forward(learned | fixed, **options)
        return found, learned | fixed | {name: found.pop(name) for name in kept}

    def gradients(saved: Arrays, cotangents: Arrays) -> tuple[Arrays, None]:
        found = backward(saved | {f"d_{k}": x for k, x in cotangents.items()}, wanted, **options)
        return {name.removeprefix("d_"): found[name] for name in wanted}, None

    return from_passes(results, gradients)(learned, jax.lax.stop_gradient(fixed))
