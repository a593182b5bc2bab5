"""Lets each device compute an op on its own share of the examples.

No op mixes examples, but neither JAX nor XLA can see that inside a kernel. JAX has three ways to
split a batch, and this reduces the others to the first:

- Manual axes, under `shard_map` and `pmap`. The op already has only its share.
- Explicit axes, which are part of an array's type. `by_shares` makes them manual.
- Automatic axes, which only the compiler knows. `partitioned` tells it how to split a kernel.

As for `vmap`, `axes` gives the axis of the examples in each argument, or None where all examples
share it. `out_axis` is theirs in every result.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.api_util import flatten_axes
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from scae_jax.kernels.cpu.native.primitive import varying_axes
from scae_jax.kernels.reverse_mode import reverse_mode_only

Function = Callable[..., Any]
Axes = Sequence[int | None]


def by_shares(function: Function, arguments: tuple[Any, ...], axes: Any, out_axis: int = 0) -> Any:
    """`function(*arguments)`, with the types that `shard_map` and explicit axes ask for."""
    leaves, tree = jax.tree.flatten(arguments)

    def on_a_share(*leaves: Any) -> Any:
        return function(*jax.tree.unflatten(tree, _varying_alike(leaves)))

    shardings = [jax.typeof(x).sharding for x in leaves]
    mesh = next((s.mesh for s in shardings if s.mesh.explicit_axes), None)
    if mesh is None:
        return on_a_share(*leaves)
    axes = flatten_axes("axes", tree, axes)
    split = _split_of_examples(shardings, axes)
    specs = tuple(_spec(axis, split) for axis in axes)

    @jax.jit  # Only a traced program can use a mesh that has no devices.
    def on_all_shares(*leaves: Any) -> Any:
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.shard_map(
                on_a_share,
                in_specs=specs,
                out_specs=_spec(out_axis, split),
                axis_names=frozenset(mesh.explicit_axes),
            )(*jax.reshard(leaves, specs))

    return on_all_shares(*leaves)


def partitioned(kernels: Function, axes: Any, out_axis: int = 0) -> Function:
    """The same function, for the compiler to split. Else it would gather the batch for them."""

    def call(*arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)

        def flat(*leaves: Any) -> Any:
            return kernels(*jax.tree.unflatten(tree, leaves))

        if not any(isinstance(x, jax.core.Tracer) for x in leaves):
            return flat(*leaves)
        if jax.sharding.get_abstract_mesh().are_all_axes_manual or jax.device_count() == 1:
            forward = functools.partial(jax.vjp, flat)
            return reverse_mode_only(flat, forward, operator.call)(*leaves)
        return _split_both_ways(flat, flatten_axes("axes", tree, axes), out_axis)(*leaves)

    return call


def _split_both_ways(function: Function, axes: Axes, out_axis: int) -> Function:
    """What a kernel saves has no one layout, so the gradient runs it again. XLA merges the two."""

    def values(function: Function, *leaves: Any) -> Any:
        return _split_call(function, leaves, axes, lambda results: [out_axis] * len(results))

    def forward(*leaves: Any) -> tuple[Any, Any]:
        return values(lambda *leaves: jax.vjp(function, *leaves)[0], *leaves), leaves

    def gradients(leaves: tuple[Any, ...], cotangents: Any) -> Any:
        return jax.vjp(function, *leaves)[1](cotangents)

    def backward(leaves: tuple[Any, ...], cotangents: Any) -> Any:
        all_axes = [*axes, *[out_axis] * len(jax.tree.leaves(cotangents))]
        return _split_call(gradients, (leaves, cotangents), all_axes, lambda _: axes)

    return reverse_mode_only(functools.partial(values, function), forward, backward)


def _split_call(
    function: Function, arguments: tuple[Any, ...], axes: Axes, axes_of: Callable[[Any], Axes]
) -> Any:
    """A result that has no axis of examples is a sum over them."""
    leaves, tree = jax.tree.flatten(arguments)
    whole = jax.jit(
        lambda *leaves: function(*jax.tree.unflatten(tree, leaves))
    )  # It keeps its constants.
    shapes, results_tree = jax.tree.flatten(whole.eval_shape(*leaves))
    out_axes = axes_of(shapes)

    def partition(mesh: Any, inputs: Sequence[Any], _: Any) -> tuple[Any, ...]:
        split = _split_of_examples([x.sharding for x in inputs], axes)

        def on_a_share(*leaves: Any) -> tuple[Any, ...]:
            pairs = zip(jax.tree.leaves(whole(*leaves)), out_axes, strict=True)
            return tuple(jax.lax.psum(x, split) if split and a is None else x for x, a in pairs)

        def shardings(axes: Axes) -> tuple[NamedSharding, ...]:
            return tuple(NamedSharding(mesh, _spec(axis, split)) for axis in axes)

        return mesh, on_a_share, shardings(out_axes), shardings(axes)

    call = custom_partitioning(lambda *leaves: tuple(jax.tree.leaves(whole(*leaves))))
    rule = f"{_factors('x', leaves, axes)} -> {_factors('y', shapes, out_axes)}"
    call.def_partition(partition, sharding_rule=rule)
    return jax.tree.unflatten(results_tree, jax.custom_batching.sequential_vmap(call)(*leaves))


def _factors(prefix: str, arrays: Sequence[Any], axes: Axes) -> str:
    """In the notation of einsum. The arrays have only the examples in common."""
    return ", ".join(
        " ".join("examples" if d == axis else f"{prefix}{i}_{d}" for d in range(len(x.shape)))
        for i, (x, axis) in enumerate(zip(arrays, axes, strict=True))
    )


def _varying_alike(leaves: Sequence[Any]) -> list[Any]:
    """So that JAX itself sums the gradients of shared arguments over the devices."""
    everywhere = varying_axes(leaves)
    missing = [tuple(sorted(everywhere - varying_axes([x]))) for x in leaves]
    pairs = zip(leaves, missing, strict=True)
    return [jax.lax.pcast(x, names, to="varying") if names else x for x, names in pairs]


def _split_of_examples(shardings: Sequence[Any], axes: Axes) -> Any:
    """The names of the mesh's axes that they are split over, or None."""
    specs = [(getattr(s, "spec", ()), a) for s, a in zip(shardings, axes, strict=True)]
    return next((spec[a] for spec, a in specs if a is not None and a < len(spec) and spec[a]), None)


def _spec(axis: int | None, split: Any) -> PartitionSpec:
    return PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, split)
