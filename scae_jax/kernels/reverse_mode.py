"""As `jax.custom_vjp`, but asking for any other derivative gives an error that names the cure."""

from collections.abc import Callable
from typing import Any, NoReturn

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Function = Callable[..., Any]


def reverse_mode_only(function: Function, forward: Function, backward: Function) -> Function:
    """`forward` and `backward` are as for `defvjp`. Every argument is an array of floats."""
    differentiable = jax.custom_vjp(function)
    differentiable.defvjp(_without_derivative(forward), _without_derivative(backward))
    return lambda *arguments: differentiable(*map(_argument_p.bind, arguments))


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        "The fused kernels have only first derivatives, in reverse mode. For any other, pass "
        "implementation='xla' to the op, layer or model."
    )


def _without_derivative(function: Function) -> Function:
    guarded = jax.custom_jvp(function)
    guarded.defjvp(_refuse)
    return guarded


# An argument passes unchanged. So does its tangent, but only when transposed: forward mode meets
# this refusal just before that of `custom_vjp`.
_argument_p, _tangent_p = Primitive("scae_kernel_argument"), Primitive("scae_kernel_tangent")
_argument_p.def_impl(lambda x: x)
_argument_p.def_abstract_eval(lambda x: x)
mlir.register_lowering(_argument_p, lambda _, x: [x])
batching.defvectorized(_argument_p)
ad.defjvp(_argument_p, lambda tangent, _: _tangent_p.bind(tangent))

_tangent_p.def_impl(_refuse)
_tangent_p.def_abstract_eval(lambda x: x)
mlir.register_lowering(_tangent_p, _refuse)
batching.primitive_batchers[_tangent_p] = ad.primitive_jvps[_tangent_p] = _refuse
ad.primitive_transposes[_tangent_p] = lambda cotangent, _: [cotangent]
