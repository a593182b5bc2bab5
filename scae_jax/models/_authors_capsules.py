"""The matrix capsules of the authors' released code, which differ from their paper.

Means keep a tenth of their last value, costs count the whole log variance, and in a convolution
parent types do not compete. It is plain JAX on every device, and writes its votes to memory.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from scae_jax._numerics import HALF_LOG_TWO_PI
from scae_jax._settings import Count, Positive, Settings
from scae_jax.kernels.routing_problem import lambda_shares
from scae_jax.models._capsule_layers import Capsules, is_watched
from scae_jax.models._layers import einsum, fan_in_normal, pad_to_at_least
from scae_jax.ops import Routed
from scae_jax.ops._convolution import conv_relu

_FIRST_WINDOW, _FIRST_STRIDE, _WINDOW, _STRIDES = 5, 2, 3, (2, 1)
_FIELD, _FIELD_STRIDE = 17, 4  # Of the image, for one capsule of the last convolution.
_TAPS = list(itertools.product(range(_WINDOW), repeat=2))


@dataclasses.dataclass(frozen=True, kw_only=True)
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
    implementation: str | None = None  # Of the first convolution, as are the next two.
    dtype: DTypeLike = jnp.float32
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
            capsules = _ConvLayer(config, types, stride, name=f"conv_{layer}")(capsules)
        return _ClassLayer(config, self.classes, name="output")(capsules, images.shape[1:3])


def weight_penalty(params: dict[str, Array]) -> Array:
    """Half the squares of all kernels and vote weights. Biases are left out."""
    leaves = jax.tree.leaves_with_path(params)
    squares = [jnp.square(leaf).sum() for path, leaf in leaves if path[-1].key.endswith("weights")]
    return jnp.stack(squares).sum() / 2


class _ConvLayer(nn.Module):
    config: AuthorsCapsulesConfig
    types: int
    stride: int

    @nn.compact
    def __call__(self, children: Capsules) -> Capsules:
        shape = (_WINDOW, _WINDOW, children.activation.shape[-1], self.types, 4, 4)
        weights = self.param("weights", _normal(0.3), shape).reshape(-1, *shape[2:])
        pose, activation = (self._windows(array) for array in children)
        return _route(
            self,
            einsum("bhwtixy,tijyz->bhwtijxz", pose, weights),
            activation,
            _assign_in_windows,
            activation_bias=self.param("activation_bias", _constant(0.5), (self.types,)),
            variance_bias=self.param("variance_bias", _constant(0.5), (self.types,)),
            epsilon=1e-7,
            config=self.config,
        )

    def _windows(self, grid: Float[Array, "B H W *D"]) -> Float[Array, "B h w taps *D"]:
        rows, columns = (extent - _WINDOW + 1 for extent in grid.shape[1:3])
        taps = [
            grid[:, y : y + rows : self.stride, x : x + columns : self.stride] for y, x in _TAPS
        ]
        return jnp.stack(taps, axis=3)


class _ClassLayer(nn.Module):
    config: AuthorsCapsulesConfig
    classes: int

    @nn.compact
    def __call__(self, children: Capsules, image_size: tuple[int, ...]) -> Capsules:
        batch, rows, columns, types = children.activation.shape
        weights = self.param("weights", _normal(0.01), (types, self.classes, 4, 4))
        votes = einsum("bhwixy,ijyz->bhwijxz", children.pose, weights)
        centres = np.indices((rows, columns)) * _FIELD_STRIDE + _FIELD // 2
        down, across = ((c - size / 2) / 100 for c, size in zip(centres, image_size, strict=True))
        coordinates = np.zeros((1, rows, columns, 1, 1, 4, 4), np.float32)
        coordinates[0, :, :, 0, 0, 0, :2] = np.stack([across, down], axis=-1)
        return _route(
            self,
            (votes + coordinates).reshape(batch, -1, types, self.classes, 4, 4),
            children.activation.reshape(batch, -1, types),
            nn.softmax,
            activation_bias=self.param("activation_bias", _constant(1.0), (self.classes,)),
            variance_bias=self.param("variance_bias", _constant(2.0), (self.classes,)),
            epsilon=1e-5,
            config=dataclasses.replace(self.config, final_lambda=self.config.final_lambda / 4),
        )


def _route(
    layer: nn.Module,
    votes: Float[Array, "*parents places I J 4 4"],
    activation: Float[Array, "*parents places I"],
    assign: Callable[[Array], Array],
    *,
    activation_bias: Float[Array, " J"],
    variance_bias: Float[Array, " J"],
    epsilon: float,
    config: AuthorsCapsulesConfig,
) -> Capsules:
    votes = votes.reshape(*votes.shape[:-2], 16)
    spare_axes = tuple(range(votes.ndim - 2))
    threshold = -5000 * jnp.expand_dims(activation_bias, spare_axes)[..., None]
    offset = (1 + math.log(2 * math.pi)) * jnp.expand_dims(variance_bias, spare_axes)[..., None]

    def over_children(values: Array) -> Array:
        return values.sum(axis=(-4, -3), keepdims=True)

    assignments, mean = jnp.full(votes.shape[:-1], 1 / votes.shape[-2]), jnp.zeros(())
    for share in lambda_shares(config.iterations):
        used = assignments
        r = (assignments * activation[..., None])[..., None]
        total = over_children(r) + epsilon
        mean = 0.9 * over_children(r * votes) / total + 0.1 * mean
        squares = jnp.square(votes - mean)
        variance = over_children(r * squares) / total + config.min_variance
        cost = total * (jnp.log(variance) + offset).sum(axis=-1, keepdims=True)
        logit = config.final_lambda * share * (threshold - cost)
        log_density = -(squares / variance + jnp.log(variance)) / 2 - HALF_LOG_TWO_PI
        assignments = assign(nn.log_sigmoid(logit)[..., 0] + log_density.sum(axis=-1))
    parents, mean = logit[..., 0, 0, :, 0], mean[..., 0, 0, :, :]
    if is_watched(layer):
        batch, types = len(votes), parents.shape[-1]
        flat = mean.reshape(batch, -1, types, 16), nn.sigmoid(parents).reshape(batch, -1, types)
        voters = activation.reshape(*flat[1].shape[:2], -1)
        layer.sow("routing", "routed", (Routed(*flat, used.reshape(*voters.shape, types)), voters))
    return Capsules(mean.reshape(*parents.shape, 4, 4), nn.sigmoid(parents))


def _assign_in_windows(logits: Float[Array, "B h w taps I J"]) -> Array:
    """Normalises over the pairs of parent and tap that would meet in one child at stride 1."""
    # The gradient of `max` is 0 / 0 where XLA computes the logits twice, and rounds differently.
    flat = logits.reshape(len(logits), -1, *logits.shape[4:])
    largest = jnp.take_along_axis(flat, flat.argmax(axis=1, keepdims=True), axis=1)
    weights = jnp.exp(logits - largest[:, :, None, None])
    rows, columns = logits.shape[1:3]
    reach, still = _WINDOW - 1, (0, 0)
    by_child = sum(
        jnp.pad(weights[:, :, :, tap], [still, (y, reach - y), (x, reach - x), still, still])
        for tap, (y, x) in enumerate(_TAPS)
    )
    totals = [jnp.asarray(by_child)[:, y : y + rows, x : x + columns] for y, x in _TAPS]
    return weights / (jnp.stack(totals, axis=3) + 1e-7)


def _normal(deviation: float) -> Callable[..., Array]:
    return fan_in_normal(deviation**-2)


_constant = nn.initializers.constant
