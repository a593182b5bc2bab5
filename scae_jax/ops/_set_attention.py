"""The Set Transformer's blocks of self-attention, one after another."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from scae_jax.kernels.cuda.set_block import SetBlock
from scae_jax.kernels.dispatch import usable
from scae_jax.kernels.numerics import LOG_OF_ZERO, safe_log
from scae_jax.kernels.sharding import by_shares, partitioned

_FEW = 4  # The elements that are encoded, where the mask hides all but the most present.

Block = Callable[[Any, Array, Array, Array], Array]  # Of its parameters, x, presence and bias.


def attention_bias(presence: Float[Array, "B M"], form: str) -> Float[Array, "B M"]:
    """What each element adds to the logits of attending to it."""
    if form == "bias":
        return safe_log(presence)
    # The effect of subtracting (1 - presence) x 1e32, without leaving it to rounding.
    return jnp.where(presence < presence.max(axis=1, keepdims=True), LOG_OF_ZERO, 0.0)


def attend_in_blocks(
    block: Block,
    params: Sequence[Any],
    x: Float[Array, "B M D"],
    presence: Float[Array, "B M"],
    *,
    form: str,
    fusable_heads: int,
    implementation: str | None,
) -> Float[Array, "B M D"]:
    """Applies `block` with each of `params` in turn. Elements that no attention sees may end as 0.

    `fusable_heads` is 0 unless the block is plain float32 self-attention, which CUDA kernels know.
    """
    bias, name = attention_bias(presence, form), implementation and usable(implementation)
    # A GPU's host would wait for the condition, which costs more than encoding everything.
    can_branch = (implementation or jax.default_backend()) == "cpu"
    if form == "released" and x.shape[1] >= 4 * _FEW and params and can_branch:
        return _few_unless_many_tie(block, params, x, presence, bias)
    if fusable_heads and name in ("gpu", "gpu_interpreted"):
        fused = SetBlock(x.shape[0], x.shape[1], x.shape[2], fusable_heads, name != "gpu")
        block = functools.partial(_on_each_device, fused) if fused.fits else block
    for own in params:
        x = block(own, x, presence, bias)
    return x


def _on_each_device(fused: SetBlock, *arrays: Any) -> Array:
    axes = None, 0, 0, 0
    return by_shares(partitioned(fused, axes), arrays, axes)


def _few_unless_many_tie(
    block: Block, params: Sequence[Any], x: Array, presence: Array, bias: Array
) -> Array:
    rows, unravel = ravel_pytree(params)[0].reshape(len(params), -1), ravel_pytree(params[0])[1]

    def all_blocks(x: Array, presence: Array, bias: Array) -> Any:
        """In a loop, since each copy of a block takes a second to compile."""

        # Without the checkpoint, each branch would have to fill in the other's residuals.
        @functools.partial(jax.checkpoint, prevent_cse=False)
        def attend(x: Array, row: Array) -> tuple[Any, None]:
            return block(unravel(row), x, presence, bias), None

        return jax.lax.scan(attend, x, rows)[0]

    def few(x: Array, presence: Array, bias: Array) -> Array:
        presence, chosen = jax.lax.top_k(presence, _FEW)
        picks = jax.nn.one_hot(chosen, x.shape[1])
        x = jnp.einsum("bcm,bmd->bcd", picks, x, precision="highest")
        x = all_blocks(x, presence, attention_bias(presence, "released"))
        return jnp.einsum("bcm,bcd->bmd", picks, x, precision="highest")

    many_tie = (bias == 0).sum(axis=1).max() > _FEW
    return jax.lax.cond(many_tie, all_blocks, few, x, presence, bias)
