"""Encoders from a set of parts or points to one vector per object."""

import dataclasses
import functools
import math
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax._settings import Count, CountOrAll, CountOrOff, CountOrZero, Settings
from scae_jax.models._layers import dense, einsum, fan_in_normal
from scae_jax.ops._dispatch import cuda_mode
from scae_jax.ops._numerics import LOG_OF_ZERO, safe_log
from scae_jax.ops._set_block import SetBlock
from scae_jax.ops._sharding import by_shares, partitioned

_FEW = 4  # The elements that are encoded, where the mask hides all but the most present.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectEncoderConfig(Settings):
    # The paper's encoder, or its ablation.
    kind: Literal["set_transformer", "mlp"] = "set_transformer"
    blocks: CountOrZero = 3  # The number of blocks of self-attention.
    heads: Count = 1  # The number of attention heads.
    hidden: Count = 16  # The width of the blocks.
    out: Count = 256  # The width of each object's vector.
    inducing_points: CountOrOff = 0  # Attention passes through so many learned points.
    # `bias` adds log presence to attention logits; `released` masks all but the most present.
    presence: Literal["bias", "released"] = "bias"
    # Hides all but so many elements from the encoder. The `released` mask hides more already.
    most_present: CountOrAll = 0


class ObjectEncoder(nn.Module):
    """Makes a vector for each object from a set of parts or points (equation 1).

    It is a Set Transformer or, as an ablation, an MLP on the whole flattened set.
    """

    config: ObjectEncoderConfig
    objects: int
    dtype: DTypeLike = jnp.float32  # Of self-attention.
    implementation: str | None = None

    @nn.compact
    def __call__(
        self, x: Float[Array, "B M D"], presence: Float[Array, "B M"]
    ) -> Float[Array, "K B out"]:
        config = self.config
        is_masked = config.kind != "mlp" and config.presence == "released"
        if 0 < config.most_present < x.shape[1] and not is_masked:
            x, presence = _most_present(x, presence, config.most_present)
        if config.kind == "mlp":
            x = (x * presence[..., None]).reshape(x.shape[0], -1)
            for layer in range(config.blocks):
                x = nn.relu(dense(x, config.out, f"hidden_{layer}"))
            x = dense(x, self.objects * config.out, "output")
            return x.reshape(x.shape[0], self.objects, config.out).swapaxes(0, 1)

        bias = attention_bias(presence, config.presence)
        x = dense(x, config.hidden, "input")
        is_mostly_hidden = is_masked and x.shape[1] >= 4 * _FEW
        if is_mostly_hidden and config.blocks and self._can_branch() and not self.is_initializing():
            x = self._few_unless_many_tie(x, presence, bias)
        else:
            for block in range(config.blocks):
                attend = _Block(config, self.dtype, self.implementation, name=f"block_{block}")
                x = attend(x, presence, bias)
        return AttentionPooling(config.heads, config.out, self.objects, name="pooling")(x, bias)

    def _can_branch(self) -> bool:
        """A GPU's host would wait for the condition, which costs more than encoding everything."""
        return (self.implementation or jax.default_backend()) == "cpu"

    def _few_unless_many_tie(self, x: Array, presence: Array, bias: Array) -> Array:
        """The blocks' results, for the elements that attention can see. The rest may be 0."""
        block = _Block(self.config, self.dtype, parent=None)
        params = [self.variables["params"][f"block_{i}"] for i in range(self.config.blocks)]
        rows, unravel = ravel_pytree(params)[0].reshape(len(params), -1), ravel_pytree(params[0])[1]

        def all_blocks(x: Array, presence: Array, bias: Array) -> Any:
            """In a loop, since each copy of a block takes a second to compile."""

            # Without the checkpoint, each branch would have to fill in the other's residuals.
            @functools.partial(jax.checkpoint, prevent_cse=False)
            def attend(x: Array, row: Array) -> tuple[Any, None]:
                return block.apply({"params": unravel(row)}, x, presence, bias), None

            return jax.lax.scan(attend, x, rows)[0]

        def few(x: Array, presence: Array, bias: Array) -> Array:
            presence, chosen = jax.lax.top_k(presence, _FEW)
            picks = jax.nn.one_hot(chosen, x.shape[1])
            x, bias = einsum("bcm,bmd->bcd", picks, x), attention_bias(presence, "released")
            return einsum("bcm,bcd->bmd", picks, all_blocks(x, presence, bias))

        many_tie = (bias == 0).sum(axis=1).max() > _FEW
        encoded: Array = jax.lax.cond(many_tie, all_blocks, few, x, presence, bias)
        return encoded


def _most_present(x: Array, presence: Array, count: int) -> tuple[Array, Array]:
    presence, chosen = jax.lax.top_k(presence, count)
    return jnp.take_along_axis(x, chosen[..., None], axis=1), presence


def attention_bias(presence: Float[Array, "B M"], form: str) -> Float[Array, "B M"]:
    """What each element adds to the logits of attending to it."""
    if form == "bias":
        return safe_log(presence)
    # The effect of subtracting (1 - presence) x 1e32, without leaving it to rounding.
    return jnp.where(presence < presence.max(axis=1, keepdims=True), LOG_OF_ZERO, 0.0)


def _learned_points(module: nn.Module, name: str, count: int, features: int) -> Array:
    return module.param(name, nn.initializers.glorot_uniform(), (count, features))


class _Attention(nn.Module):
    heads: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, queries: Array, elements: Array, bias: Array | None) -> Array:
        features = elements.shape[-1]
        width = math.ceil(features / self.heads)
        query, key, value = (
            dense(x.astype(self.dtype), self.heads * width, name).reshape(
                *x.shape[:2], self.heads, width
            )
            for name, x in (("query", queries), ("key", elements), ("value", elements))
        )
        logits = einsum("bqhd,bmhd->bhqm", query, key).astype(jnp.float32) / math.sqrt(width)
        if bias is not None:
            logits += bias[:, None, None]
        attended = einsum("bhqm,bmhd->bqhd", nn.softmax(logits), value)
        return dense(attended.reshape(*queries.shape[:2], -1), features, "output")


class _Block(nn.Module):
    config: ObjectEncoderConfig
    dtype: DTypeLike
    implementation: str | None = None

    @nn.compact
    def __call__(self, x: Array, presence: Array, bias: Array) -> Array:
        config = self.config
        if fused := self._fused(x):
            arrays, axes = (self.variables["params"], x, presence, bias), (None, 0, 0, 0)
            result: Array = by_shares(partitioned(fused, axes), arrays, axes)
            return result
        attention = _Attention(config.heads, self.dtype, name="attention")
        if config.inducing_points:
            points = _learned_points(self, "points", config.inducing_points, config.hidden)
            summary = _Attention(config.heads, self.dtype, name="summary")(
                jnp.broadcast_to(points, (x.shape[0], *points.shape)), x, bias
            )
            attended = attention(x, summary, None)
        else:
            attended = attention(x, x, bias)
        x = _layer_norm((x + attended) * presence[..., None], "norm_0")
        hidden = nn.relu(dense(x, 2 * config.hidden, "mlp_0"))
        return _layer_norm(x + dense(hidden, config.hidden, "mlp_1"), "norm_1")

    def _fused(self, x: Array) -> SetBlock | None:
        """The same block as CUDA kernels, where those are asked for and can compute it."""
        interpret = cuda_mode(self.implementation)
        is_plain = jnp.dtype(self.dtype) == jnp.float32 and not self.config.inducing_points
        if interpret is None or not is_plain or self.is_initializing():
            return None
        block = SetBlock(x.shape[0], x.shape[1], x.shape[2], self.config.heads, interpret)
        return block if block.fits else None


def _layer_norm(x: Array, name: str) -> Array:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)(x)


class AttentionPooling(nn.Module):
    """A linear layer to `out` features, then attention from one learned query per object.

    Everything but the softmax is linear in the narrow input, so the maps are multiplied together
    first, and the elements are never widened.
    """

    heads: int
    out: int
    objects: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B M D"], bias: Float[Array, "B M"]
    ) -> Float[Array, "K B out"]:
        width = math.ceil(self.out / self.heads)
        all_heads = self.heads * width
        x = jnp.concatenate([x, jnp.ones_like(x[..., :1])], axis=-1)
        widen = self._affine("widen", x.shape[-1] - 1, self.out)
        widen = jnp.concatenate([widen, jnp.zeros((len(widen), 1)).at[-1].set(1)], axis=1)
        to_key, to_value = (
            einsum("do,oe->de", widen, self._affine(name, self.out, all_heads)).reshape(
                -1, self.heads, width
            )
            for name in ("key", "value")
        )
        queries = dense(_learned_points(self, "seeds", self.objects, self.out), all_heads, "query")
        queries = queries.reshape(self.objects, self.heads, width) / math.sqrt(width)
        output = self._affine("output", all_heads, self.out)

        # Too small a product to be worth a call to a library.
        asked = (to_key.transpose(1, 0, 2)[None] * queries[:, :, None]).sum(axis=-1)
        logits = einsum("bmd,khd->bkhm", x, asked)
        pooled = einsum("bkhm,bmd->kbhd", nn.softmax(logits + bias[:, None, None]), x)
        to_output = einsum("dhe,heo->hdo", to_value, output[:-1].reshape(self.heads, width, -1))
        return einsum("kbhd,hdo->kbo", pooled, to_output) + output[None, -1:]

    def _affine(self, name: str, inputs: int, outputs: int) -> Float[Array, "inputs+1 outputs"]:
        """A kernel with its bias as one more row."""
        kernel = self.param(f"{name}_kernel", fan_in_normal(inputs), (inputs, outputs))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (1, outputs))
        return jnp.concatenate([kernel, bias])
