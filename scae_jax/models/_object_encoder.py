"""Encoders from a set of parts or points to one vector per object."""

import math
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax.models.layers import dense, einsum, fan_in_normal
from scae_jax.ops._matmuls import grouped_matmul
from scae_jax.ops._set_attention import attend_in_blocks, attention_bias
from scae_jax.settings import Count, CountOrZero, Settings


class ObjectEncoderConfig(Settings):
    # The paper's encoder, or its ablation.
    kind: Literal["set_transformer", "mlp"] = "set_transformer"
    blocks: CountOrZero = 3  # The number of blocks of self-attention.
    heads: Count = 1  # The number of attention heads.
    hidden: Count = 16  # The width of the blocks.
    out: Count = 256  # The width of each object's vector.
    inducing_points: CountOrZero = 0  # Attention passes through so many learned points, or 0.
    # `bias` adds log presence to attention logits; `released` masks all but the most present.
    presence: Literal["bias", "released"] = "bias"

    def shown(self, parts: Array, presence: Array) -> tuple[Array, Array]:
        """What the encoder is given. A subclass may hide some parts."""
        return parts, presence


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
        if config.kind == "mlp":
            x = (x * presence[..., None]).reshape(x.shape[0], -1)
            for layer in range(config.blocks):
                x = nn.relu(dense(x, config.out, f"hidden_{layer}"))
            x = dense(x, self.objects * config.out, "output")
            return x.reshape(x.shape[0], self.objects, config.out).swapaxes(0, 1)

        bias = attention_bias(presence, config.presence)
        x = dense(x, config.hidden, "input")
        names = [f"block_{number}" for number in range(config.blocks)]
        if self.is_initializing():
            for name in names:
                x = _Block(config, self.dtype, name=name)(x, presence, bias)
        else:
            block = _Block(config, self.dtype, parent=None)
            is_plain = jnp.dtype(self.dtype) == jnp.float32 and not config.inducing_points
            x = attend_in_blocks(
                lambda params, *arrays: block.apply({"params": params}, *arrays),  # type: ignore[arg-type]
                [self.variables["params"][name] for name in names],
                x,
                presence,
                form=config.presence,
                fusable_heads=config.heads * is_plain,
                implementation=self.implementation,
            )
        sizes = config.heads, config.out, self.objects
        return AttentionPooling(*sizes, self.implementation, name="pooling")(x, bias)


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

    @nn.compact
    def __call__(self, x: Array, presence: Array, bias: Array) -> Array:
        config = self.config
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
    implementation: str | None = None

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
        # The last feature pools to 1, so its row can carry the bias.
        matrix = to_output.reshape(-1, self.out).at[-1].add(output[-1])
        for_each = jnp.broadcast_to(matrix, (self.objects, *matrix.shape))
        pooled = pooled.reshape(*pooled.shape[:2], -1)
        return grouped_matmul(pooled, for_each, implementation=self.implementation)

    def _affine(self, name: str, inputs: int, outputs: int) -> Float[Array, "inputs+1 outputs"]:
        """A kernel with its bias as one more row."""
        kernel = self.param(f"{name}_kernel", fan_in_normal(inputs), (inputs, outputs))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (1, outputs))
        return jnp.concatenate([kernel, bias])
