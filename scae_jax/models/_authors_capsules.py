"""The matrix capsules of the authors' released code, which differ from their paper.

Means keep a tenth of their last value, costs count the whole log variance, and in a convolution
parent types do not compete.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax.kernels.routing_problem import lambda_shares
from scae_jax.kernels.sharding import by_shares
from scae_jax.models._capsule_layers import Capsules, is_watched
from scae_jax.models.layers import einsum, fan_in_normal, pad_to_at_least
from scae_jax.ops import Routed, Votes, class_votes, conv_votes
from scae_jax.ops._convolution import conv_relu
from scae_jax.ops._em_steps import Fit, e_step
from scae_jax.settings import Count, Positive, Settings

_FIRST_WINDOW, _FIRST_STRIDE, _WINDOW, _STRIDES = 5, 2, 3, (2, 1)
_FIELD, _FIELD_STRIDE = 17, 4  # Of the image, for one capsule of the last convolution.
_TAPS = list(itertools.product(range(_WINDOW), repeat=2))


class AuthorsCapsulesConfig(Settings):
    channels: Count = 32  # The width of the first convolution, which is the paper's A.
    primary_types: Count = 32  # The types of primary capsules: B.
    # The types in the two layers of convolutional capsules: C and D.
    conv_types: tuple[Count, Count] = (32, 32)
    iterations: Count = 3  # The rounds of routing.
    final_lambda: Positive = 0.01  # The inverse temperature that routing approaches.
    min_variance: Positive = 5e-4  # Is added to the variance of votes.


class AuthorsCapsules(nn.Module):
    classes: int
    config: AuthorsCapsulesConfig = AuthorsCapsulesConfig()
    implementation: str | None = None
    dtype: DTypeLike = jnp.float32  # Of the first convolution, as is the next.
    tf32: bool = False

    def padded(self, images: Array) -> Array:
        return pad_to_at_least(images, _FIELD)

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"]) -> Capsules:
        config, images = self.config, self.padded(images)
        shape = (_FIRST_WINDOW, _FIRST_WINDOW, images.shape[-1], config.channels)
        features = conv_relu(
            images.astype(self.dtype),
            self.param("first_weights", _normal(0.05), shape).astype(self.dtype),
            self.param("first_bias", _constant(0.1), shape[-1:]).astype(self.dtype),
            stride=_FIRST_STRIDE,
            implementation=self.implementation,
            tf32=self.tf32,
        ).astype(jnp.float32)
        primary = (config.channels, config.primary_types)
        to_pose = self.param("pose_weights", _normal(0.5), (*primary, 4, 4))
        to_logit = self.param("activation_weights", _normal(3.0), primary)
        capsules = Capsules(
            einsum("bhwc,cixy->bhwixy", features, to_pose),
            nn.sigmoid(einsum("bhwc,ci->bhwi", features, to_logit) - 1),
        )
        for layer, (types, stride) in enumerate(zip(config.conv_types, _STRIDES, strict=True)):
            conv = _ConvLayer(config, types, stride, self.implementation, name=f"conv_{layer}")
            capsules = conv(capsules)
        output = _ClassLayer(config, self.classes, self.implementation, name="output")
        return output(capsules, images.shape[1:3])


def weight_penalty(params: dict[str, Array]) -> Array:
    """Half the squares of all kernels and vote weights. Biases are left out."""
    leaves = jax.tree.leaves_with_path(params)
    squares = [jnp.square(leaf).sum() for path, leaf in leaves if path[-1].key.endswith("weights")]
    return jnp.stack(squares).sum() / 2


class _ConvLayer(nn.Module):
    config: AuthorsCapsulesConfig
    types: int
    stride: int
    implementation: str | None

    @nn.compact
    def __call__(self, children: Capsules) -> Capsules:
        shape = (_WINDOW, _WINDOW, children.activation.shape[-1], self.types, 4, 4)
        weights = self.param("weights", _normal(0.3), shape)
        votes = conv_votes(
            *children, weights, stride=self.stride, implementation=self.implementation
        )
        assign = functools.partial(_assign_in_windows, votes.grid)
        return _route(self, votes, assign, self.config, starts=(0.5, 0.5), epsilon=1e-7)


class _ClassLayer(nn.Module):
    config: AuthorsCapsulesConfig
    classes: int
    implementation: str | None

    @nn.compact
    def __call__(self, children: Capsules, image_size: tuple[int, ...]) -> Capsules:
        _, rows, columns, types = children.activation.shape
        weights = self.param("weights", _normal(0.01), (types, self.classes, 4, 4))
        votes = class_votes(*children, weights, implementation=self.implementation)
        centres = np.indices((rows, columns)) * _FIELD_STRIDE + _FIELD // 2
        down, across = ((c - size / 2) / 100 for c, size in zip(centres, image_size, strict=True))
        coordinates = np.zeros((rows, columns, types, 16), np.float32)
        coordinates[..., :2] = np.stack([across, down], axis=-1)[:, :, None]
        votes = votes.replace(offsets=jnp.asarray(coordinates.reshape(-1, 16)))
        config = dataclasses.replace(self.config, final_lambda=self.config.final_lambda / 4)
        return _route(self, votes, nn.softmax, config, starts=(1.0, 2.0), epsilon=1e-5)


def _route(
    layer: nn.Module,
    votes: Votes,
    assign: Callable[[Array], Array],
    config: AuthorsCapsulesConfig,
    starts: tuple[float, float],  # Of the two biases.
    epsilon: float,
) -> Capsules:
    activation_bias = layer.param("activation_bias", _constant(starts[0]), votes.shape[3:4])
    variance_bias = layer.param("variance_bias", _constant(starts[1]), votes.shape[3:4])
    threshold = -5000 * activation_bias[None, None]
    offset = (1 + math.log(2 * math.pi)) * variance_bias[None, None, :, None]
    assignments, mean = jnp.full(votes.shape[:-1], 1 / votes.shape[3]), jnp.zeros(())
    for share in lambda_shares(config.iterations):
        used = assignments
        total, fitted, spread = votes.moments(assignments * votes.activation[..., None], epsilon)
        mean = 0.9 * fitted + 0.1 * mean
        # Moves the spread to that mean. Weighted votes, less `fitted`, sum to epsilon x `fitted`.
        gap, load = fitted - mean, total + epsilon
        variance = spread + gap * (total * gap + 2 * epsilon * fitted) / load + config.min_variance
        cost = (load * (jnp.log(variance) + offset)).sum(axis=-1)
        logit = config.final_lambda * share * (threshold - cost)
        assignments = by_shares(assign, (e_step(votes, Fit(mean, variance, logit)),), 0)
    if is_watched(layer):
        layer.sow("routing", "routed", (Routed(mean, nn.sigmoid(logit), used), votes.activation))
    return Capsules(*votes.on_grid(mean, nn.sigmoid(logit)))


def _assign_in_windows(grid: tuple[int, ...], logits: Float[Array, "B P N J"]) -> Array:
    """Normalises over the pairs of parent and tap that would meet in one child at stride 1."""
    # The gradient of `max` is 0 / 0 where XLA computes the logits twice, and rounds differently.
    batch, types, (rows, columns) = logits.shape[0], logits.shape[-1], grid
    flat = logits.reshape(batch, rows * columns * len(_TAPS), -1, types)
    largest = jnp.take_along_axis(flat, flat.argmax(axis=1, keepdims=True), axis=1)
    weights = jnp.exp(flat - largest).reshape(batch, rows, columns, len(_TAPS), -1, types)
    reach, still = _WINDOW - 1, (0, 0)
    by_child = sum(
        jnp.pad(weights[:, :, :, tap], [still, (y, reach - y), (x, reach - x), still, still])
        for tap, (y, x) in enumerate(_TAPS)
    )
    totals = [jnp.asarray(by_child)[:, y : y + rows, x : x + columns] for y, x in _TAPS]
    return (weights / (jnp.stack(totals, axis=3) + 1e-7)).reshape(logits.shape)


def _normal(deviation: float) -> Callable[..., Array]:
    return fan_in_normal(deviation**-2)


_constant = nn.initializers.constant
