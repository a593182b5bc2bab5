"""Scales poses to a root mean square of 1."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.cpu import pose_norm
from scae_jax.kernels.dispatch import dispatch


def normalize_poses(
    pose: Float[Array, "B *rest n n"], *, implementation: str | None = None
) -> Float[Array, "B *rest n n"]:
    ways = {"xla": _plainly} | ({"cpu": pose_norm.normalize} if pose.shape[-1] == 4 else {})
    return dispatch("normalize_poses", ways, implementation, pose)


def _plainly(pose: Array) -> Array:
    mean_square = jnp.square(pose).mean(axis=(-2, -1), keepdims=True)
    return pose * jax.lax.rsqrt(mean_square + pose_norm.EPSILON)
