"""As `jax.custom_vjp`, but asking for any other derivative gives an error that names the cure."""

from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, unmapped_aval
from jax.interpreters import ad, batching, mlir

Function = Callable[..., Any]


def reverse_mode_only(function: Function, forward: Function, backward: Function) -> Function:
    """`forward` and `backward` are as for `defvjp`. Every argument is an array of floats."""

    def derivative(arguments: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        results, saved = _without_derivative(forward)(*arguments)
        (saved, saved_tree), (leaves, results_tree) = map(jax.tree.flatten, (saved, results))

        def transpose(saved: list[Any], cotangents: list[Any]) -> Any:
            return backward(
                jax.tree.unflatten(saved_tree, saved), jax.tree.unflatten(results_tree, cotangents)
            )

        types = tuple(map(jax.typeof, leaves))
        changes = _linear_p.bind(
            *saved,
            *tangents,
            transpose=_without_derivative(transpose),
            kept=len(saved),
            types=types,
        )
        return results, jax.tree.unflatten(results_tree, changes)

    differentiable = jax.custom_jvp(function)
    differentiable.defjvp(derivative)
    return differentiable


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        "The fused kernels have only first derivatives, in reverse mode. For any other, pass "
        "implementation='xla' to the op, layer or model."
    )


def _without_derivative(function: Function) -> Function:
    guarded = jax.custom_jvp(function)
    guarded.defjvp(_refuse)
    return guarded


def _transpose(cotangents: Any, *operands: Any, transpose: Function, kept: int, **_: Any) -> Any:
    gradients = transpose(list(operands[:kept]), list(map(ad.instantiate_zeros, cotangents)))
    pairs = zip([None] * kept + list(gradients), operands, strict=True)
    return [gradient if ad.is_undefined_primal(x) else None for gradient, x in pairs]


def _batch(operands: Any, axes: Any, *, transpose: Function, kept: int, types: Any) -> Any:
    pairs = list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    stacked = [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in pairs
    ]
    types = tuple(unmapped_aval(size, 0, x) for x in types)
    changes = _linear_p.bind(*stacked, transpose=jax.vmap(transpose), kept=kept, types=types)
    return changes, [0] * len(changes)


# From the arguments' tangents to the results'. It can be transposed, and never computed.
_linear_p = Primitive("scae_kernel_derivative")
_linear_p.multiple_results = True
_linear_p.def_impl(_refuse)
_linear_p.def_abstract_eval(lambda *_, types, **__: types)
mlir.register_lowering(_linear_p, _refuse)
ad.primitive_jvps[_linear_p] = _refuse
ad.primitive_transposes[_linear_p] = _transpose
batching.primitive_batchers[_linear_p] = _batch
