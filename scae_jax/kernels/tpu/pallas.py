"""Launches Pallas kernels on TPUs, through Mosaic."""

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.interpreters import mlir
from jaxtyping import Array

from scae_jax.kernels.cpu.native.primitive import Spec, kernel_primitive, result_type

Refs = types.SimpleNamespace

_TPU_SUBLANES = 8
_TPU_FAST_MEMORY = 48 * 2**20  # Chips from v5 on have at least 64 MiB.


@dataclasses.dataclass(frozen=True)
class Along:
    """An axis that is split over a grid axis, in blocks of `size`; without one, it is dropped."""

    grid_axis: int
    size: int | None = None


Axes = Sequence[Any]  # An `Along`, or None where every program sees the whole axis.


def padded(rows: int) -> int:
    """The size that an array's second-last axis must have to hold `rows`."""
    return -(-rows // _TPU_SUBLANES) * _TPU_SUBLANES


def read_lane(ref: Any, index: tuple[Any, ...], lane: Array) -> Array:
    """`ref[*index, ..., lane : lane + 1]`. A TPU cannot address lanes: it masks and sums."""
    return _in_lane(lane, ref[index], jnp.zeros_like(ref[index])).sum(axis=-1, keepdims=True)


def write_lane(ref: Any, index: tuple[Any, ...], lane: Array, value: Array) -> None:
    ref[index] = _in_lane(lane, value, ref[index])


def launch(
    kernel: Callable[..., None],
    grid: tuple[int, ...],
    inputs: Mapping[str, tuple[Array, Axes]],
    outputs: Mapping[str, tuple[Sequence[int], Axes]],
    *,
    interpret: bool = False,
    scalars: Sequence[str] = (),
    **options: Any,
) -> dict[str, Array]:
    """Runs `kernel(refs, **options)` over the grid. `scalars` are read a number at a time."""
    from jax.experimental.pallas import tpu  # Late, since only these kernels need it.

    settings = tpu.CompilerParams(
        dimension_semantics=[tpu.PARALLEL] * len(grid), vmem_limit_bytes=_TPU_FAST_MEMORY
    )

    @functools.wraps(kernel)
    def body(*refs: Any) -> None:
        kernel(Refs(**dict(zip([*inputs, *outputs], refs, strict=True))), **options)

    del body.__wrapped__  # Pallas reads the signature.

    def call(*operands: Any) -> Any:
        return pl.pallas_call(
            body,
            [result_type(shape, jnp.float32, operands) for shape, _ in outputs.values()],
            grid=grid,
            in_specs=in_specs,
            out_specs=[_block(shape, axes) for shape, axes in outputs.values()],
            compiler_params=settings,
            interpret=interpret,
            name=kernel.__name__,
        )(*operands)

    in_specs = [
        _block(array.shape, axes, tpu.SMEM if name in scalars else None)
        for name, (array, axes) in inputs.items()
    ]
    operands = [array for array, _ in inputs.values()]
    if interpret:
        shapes = tuple(Spec(tuple(shape), jnp.float32) for shape, _ in outputs.values())
        results = _interpreted_p.bind(*operands, launch=(call, shapes))
    else:
        results = call(*operands)
    return dict(zip(outputs, results, strict=True))


def _lower_interpreted(_: str, launch: Any, buffers: Sequence[Spec]) -> Any:
    """Pallas's interpreter fails the checks of `shard_map`, so it gets types that do not vary."""

    def rule(context: Any, *operands: Any) -> Any:
        plain = [jax.typeof(result_type(x.shape, x.dtype, ())) for x in buffers]
        types = {"avals_in": plain[: len(operands)], "avals_out": plain[len(operands) :]}
        return mlir.lower_fun(launch[0])(context.replace(**types), *operands)

    return rule


_interpreted_p = kernel_primitive("scae_interpreted_pallas", lambda x: x[1], _lower_interpreted)


def pad_to(array: Array, *sizes: int, value: float = 0.0) -> Array:
    """Lengthens the last axes to `sizes`."""
    wanted = (*array.shape[: array.ndim - len(sizes)], *sizes)
    widths = [(0, new - old) for new, old in zip(wanted, array.shape, strict=True)]
    return jnp.pad(array, widths, constant_values=value)


def _in_lane(lane: Array, inside: Array, outside: Array) -> Array:
    lanes = jax.lax.broadcasted_iota(jnp.int32, outside.shape, outside.ndim - 1)
    return jnp.where(lanes == lane, inside, outside)


def _block(shape: Sequence[int], axes: Axes, memory: Any = None) -> Any:
    """`axes` may hold one `...`, or stop short."""
    axes = list(axes)
    if ... not in axes:
        axes.append(...)
    at = axes.index(...)
    axes[at : at + 1] = [None] * (len(shape) - len(axes) + 1)
    return pl.BlockSpec(
        tuple(axis.size if axis else size for axis, size in zip(axes, shape, strict=True)),
        lambda *program: tuple(program[axis.grid_axis] if axis else 0 for axis in axes),
        memory_space=memory,
    )
