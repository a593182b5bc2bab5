"""The JAX primitive behind a family of kernels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from scae_jax.kernels.passes import Spec


def varying_axes(arrays: Any) -> frozenset[Any]:
    """Those of a `shard_map` over which any of these arrays, or their types, may differ."""
    leaves = jax.tree.leaves(arrays)
    types = [x if isinstance(x, jax.core.ShapedArray) else jax.typeof(x) for x in leaves]
    return frozenset().union(*(x.manual_axis_type.varying for x in types))


def result_type(shape: Sequence[int], dtype: Any, operands: Any) -> Spec:
    """A kernel's result differs between devices wherever one of its operands does."""
    varying = jax.sharding.ManualAxisType(varying=varying_axes(operands))
    mesh = jax.sharding.get_abstract_mesh()
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*[None] * len(shape)))
    return Spec(tuple(shape), dtype, sharding=sharding, manual_axis_type=varying)


def kernel_primitive(
    name: str,
    result_types: Callable[[Any], Sequence[Spec]],
    lowering: Callable[[str, Any, tuple[Spec, ...]], Any],
) -> Primitive:
    """It is bound with the input arrays and a hashable `launch`.

    `lowering(platform, launch, buffers)` gives the lowering rule for inputs and results of those
    shapes. So a kernel is compiled only for the platform and the shapes that a program uses.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True
    compiled = jax.jit(primitive.bind, static_argnames="launch")

    def evaluate(*operands: jax.Array, launch: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(*operands, launch=launch)

    def shapes(*operands: Any, launch: Any) -> list[Any]:
        return [jax.typeof(result_type(x.shape, x.dtype, operands)) for x in result_types(launch)]

    def map_one_by_one(operands: Any, axes: Any, *, launch: Any) -> tuple[Any, list[int]]:
        call = jax.custom_batching.sequential_vmap(functools.partial(primitive.bind, launch=launch))
        results = jax.vmap(call, tuple(axes))(*operands)
        return results, [0] * len(results)

    def lower(platform: str, context: Any, *operands: Any, launch: Any) -> Any:
        buffers = tuple(Spec(x.shape, x.dtype) for x in (*context.avals_in, *context.avals_out))
        return lowering(platform, launch, buffers)(context, *operands)

    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(shapes)
    batching.primitive_batchers[primitive] = map_one_by_one
    mlir.register_lowering(primitive, functools.partial(lower, "other"))
    for platform in ("cpu", "cuda"):
        mlir.register_lowering(primitive, functools.partial(lower, platform), platform=platform)
    return primitive
