"""Redraws an image from the poses of class capsules, as Sabour et al. (2017) do from vectors."""

import math

import flax.linen as nn
from jaxtyping import Array, Float

from scae_jax.extensions._resampling import Images, shrink
from scae_jax.models.layers import dense


class PoseDecoder(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, pose: Float[Array, "B J n n"], shape: tuple[int, ...]) -> Images:
        x = pose.reshape(pose.shape[0], -1)
        for layer in 1, 2:
            x = nn.relu(dense(x, layer * self.hidden, f"hidden_{layer}"))
        return nn.sigmoid(dense(x, math.prod(shape), "pixels")).reshape(pose.shape[0], *shape)


def decoder_target(inputs: Images, resolution: int) -> Images:
    """Each is stretched to 0..1, since a standardised input says nothing of the image's light."""
    small = shrink(inputs, resolution)
    above = small - small.min(axis=(1, 2, 3), keepdims=True)
    return above / (above.max(axis=(1, 2, 3), keepdims=True) + 1e-6)
