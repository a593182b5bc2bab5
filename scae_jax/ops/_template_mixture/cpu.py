"""The template mixture on CPUs: lays the arrays out for the fused kernels, and calls them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.ops._native.call import floats, integers, kernel_call, reduction_tasks, sum_over_tasks
from scae_jax.ops._native.language import LANES
from scae_jax.ops._numerics import HALF_LOG_TWO_PI
from scae_jax.ops._template_mixture import cpu_kernels
from scae_jax.ops._template_mixture.scene import Scene, pixel_centres

# Compact tiles follow the edge of a rotated part more closely than strips do.
_TILE_HEIGHT = 2
_TILE_WIDTH = LANES // _TILE_HEIGHT

Arrays = dict[str, Array]


def log_prob(image: Float[Array, "B H W C"], scene: Scene, sigma: Array) -> Float[Array, " B"]:
    _, height, width, channels = image.shape
    tied = scene.temperature is not None
    arrays = {
        "image": _tiles(image.transpose(0, 3, 1, 2)),
        "cells": _bilinear_cells(scene.planes),
        "to_template": scene.to_template,
        "log_presence": scene.log_presence,
        "color": scene.color,
        "background": scene.background,
        "background_logit": scene.background_logit,
        "precision": (sigma**-2)[None],
        "logit_gain": jnp.ones(1, jnp.float32)
        / (1.0 if scene.temperature is None else scene.temperature),
    }
    constant = height * width * channels * (jnp.log(sigma) + HALF_LOG_TWO_PI)
    return _mixture(arrays, (height, width), tied) - constant


def _tiles(pixels: Float[Array, "*batch H W"]) -> Float[Array, "*batch T lanes"]:
    *leading, height, width = pixels.shape
    padding = [(0, -height % _TILE_HEIGHT), (0, -width % _TILE_WIDTH)]
    padded = jnp.pad(pixels, [(0, 0)] * len(leading) + padding)
    down, across = padded.shape[-2] // _TILE_HEIGHT, padded.shape[-1] // _TILE_WIDTH
    blocks = padded.reshape(*leading, down, _TILE_HEIGHT, across, _TILE_WIDTH)
    return blocks.swapaxes(-2, -3).reshape(*leading, down * across, LANES)


def _bilinear_cells(planes: Float[Array, "M h w P"]) -> Float[Array, "M h+1 w+1 P 4"]:
    """For the square between each four template pixels, the coefficients of 1, x, y and xy."""
    padded = jnp.pad(planes, [(0, 0), (1, 1), (1, 1), (0, 0)])
    corner = padded[:, :-1, :-1]
    across, down = padded[:, :-1, 1:] - corner, padded[:, 1:, :-1] - corner
    return jnp.stack([corner, across, down, padded[:, 1:, 1:] - corner - across - down], axis=-1)


def _grid(size: tuple[int, int]) -> Arrays:
    x, y = pixel_centres(*size)
    planes = {"x": x, "y": y, "is_pixel": np.ones(size, np.float32)}
    return {name: _tiles(jnp.asarray(plane)) for name, plane in planes.items()}


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _mixture(arrays: Arrays, size: tuple[int, int], tied: bool) -> Array:
    return _forward(arrays, size, tied)[0]


def _forward(
    arrays: Arrays, size: tuple[int, int], tied: bool
) -> tuple[Array, tuple[Arrays, Array]]:
    batch, channels, tiles, _ = arrays["image"].shape
    sums = channels + len(arrays["background_logit"])
    results = kernel_call(
        cpu_kernels.mixture_forward,
        tasks=batch,
        inputs=arrays | _grid(size),
        outputs={"log_prob": floats(batch), "log_sums": floats(batch, tiles, sums, LANES)},
        scratch={
            "covered": integers(tiles + 1),
            "running": floats(tiles, sums, 2, LANES),
            "black_weight": floats(tiles),
        },
        tied=tied,
    )
    return results["log_prob"], (arrays, results["log_sums"])


def _backward(
    size: tuple[int, int], tied: bool, saved: tuple[Arrays, Array], cotangent: Array
) -> tuple[Arrays]:
    arrays, log_sums = saved
    batch, _, tiles, _ = arrays["image"].shape
    tasks = reduction_tasks(batch)
    shared = {"cells", "background", "background_logit", "precision", "logit_gain"}
    results = kernel_call(
        cpu_kernels.mixture_backward,
        tasks=tasks,
        inputs=arrays | _grid(size) | {"log_sums": log_sums, "cotangent": cotangent},
        outputs={
            f"d_{name}": floats(tasks, *array.shape) if name in shared else floats(*array.shape)
            for name, array in arrays.items()
        },
        scratch={
            "covered": integers(tiles + 1),
            "d_black_weight": floats(tiles),
            "black_weight": floats(tiles),
            "black_shares": floats(tiles, arrays["image"].shape[1], LANES),
        },
        tied=tied,
    )
    gradients = {name: results[f"d_{name}"] for name in arrays}
    return (gradients | {name: sum_over_tasks(gradients[name]) for name in shared},)


_mixture.defvjp(_forward, _backward)
