"""A VALID convolution with its bias and ReLU, which is most of a part encoder's work."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.cpu import convolution as cpu
from scae_jax.kernels.dispatch import dispatch, warn_of_fallback
from scae_jax.kernels.numerics import full_precision
from scae_jax.kernels.shapes import check_shapes


def _with_lax(x: Array, weights: Array, bias: Array, *, stride: int, tf32: bool) -> Array:
    y = jax.lax.conv_general_dilated(
        x,
        weights,
        (stride, stride),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=jax.lax.Precision.HIGH if tf32 else full_precision(x.dtype),
    )
    return _relu(y + bias[None, None, None])


@jax.custom_jvp
def _relu(x: Array) -> Array:
    """Its gradient reads the output, so that cuDNN can fuse it and never write the input."""
    return jnp.maximum(x, 0)


# XLA would turn `output > 0` back into a test of the input.
_relu.defjvps(lambda tangent, output, _: jnp.where(output != 0, tangent, 0))


def conv_relu(
    x: Float[Array, "B H W I"],
    weights: Float[Array, "k k I O"],
    bias: Float[Array, " O"],
    *,
    stride: int,
    implementation: str | None = None,
    tf32: bool = False,
) -> Float[Array, "B h w O"]:
    """With `tf32`, an accelerator may round the factors of its products, to 11 bits at worst."""
    sizes = check_shapes(x=(x, "B H W I"), weights=(weights, "k k I O"), bias=(bias, "O"))
    if min(sizes["H"], sizes["W"]) < sizes["k"] or stride < 1:
        raise ValueError(
            f"A {sizes['k']}x{sizes['k']} window at stride {stride} does not fit an input of "
            f"{sizes['H']}x{sizes['W']}."
        )
    if x.dtype != "float32" and implementation in (None, "cpu"):
        if implementation:
            warn_of_fallback("cpu", f"their convolutions take float32, not {x.dtype}")
        implementation = "xla"
    ways: dict[str, Callable[..., Array]] = {"cpu": cpu.conv_relu}
    ways["xla"] = functools.partial(_with_lax, tf32=tf32)
    arrays, axes = (x, weights, bias), (0, None, None)
    return dispatch("convolution", ways, implementation, *arrays, axes=axes, stride=stride)
