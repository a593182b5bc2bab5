"""The template mixture on CPUs: lays the arrays out for the fused kernels, and calls them."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.kernels.cpu.mixture import kernels
from scae_jax.kernels.cpu.mixture.parts import RUN
from scae_jax.kernels.cpu.native.call import floats, integers, kernel_call, reduction_tasks
from scae_jax.kernels.cpu.native.language import LANES
from scae_jax.kernels.numerics import HALF_LOG_TWO_PI
from scae_jax.kernels.passes import Arrays, Specs, through_kernels
from scae_jax.kernels.scene import Scene, pixel_centres

# Compact tiles follow the edge of a rotated part more closely than strips do.
_TILE_HEIGHT = 2
_TILE_WIDTH = LANES // _TILE_HEIGHT


def log_prob(image: Float[Array, "B H W C"], scene: Scene, sigma: Array) -> Float[Array, " B"]:
    _, height, width, channels = image.shape
    temperature = jnp.ones_like(sigma) if scene.temperature is None else scene.temperature
    arrays = {
        "image": _tiles(image.transpose(0, 3, 1, 2)),
        "cells": _bilinear_cells(scene.planes),
        "to_template": scene.to_template,
        "log_presence": scene.log_presence,
        "color": scene.color,
        "background": scene.background,
        "background_logit": scene.background_logit,
        "precision": (sigma**-2)[None],
        "logit_gain": 1 / temperature[None],
    }
    constant = height * width * channels * (jnp.log(sigma) + HALF_LOG_TWO_PI)
    grid = _grid((height, width))
    found = through_kernels(_forward, _backward, arrays, grid, ["log_sums"])
    return found["log_prob"] - constant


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
    tiles = {name: _tiles(jnp.asarray(plane)) for name, plane in planes.items()}
    return tiles | {"boxes": jnp.asarray(_boxes(x[0], y[:, 0]))}


def _boxes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[4, tiles]: the x and y of each tile's centre, and half its width and height."""

    def ends(centres: np.ndarray, step: int) -> list[np.ndarray]:
        starts = np.arange(0, len(centres), step)
        return [centres[starts], centres[np.minimum(starts + step, len(centres)) - 1]]

    (left, right), (top, bottom) = ends(x, _TILE_WIDTH), ends(y, _TILE_HEIGHT)
    boxes = [*np.meshgrid(right + left, bottom + top), *np.meshgrid(right - left, bottom - top)]
    flat = np.reshape(boxes, (4, -1)) / 2
    # Whole vectors, padded with tiles that nothing can touch.
    return np.pad(flat, [(0, 0), (0, -flat.shape[1] % LANES)], constant_values=-np.inf)


def _scratch(arrays: Arrays) -> Specs:
    tiles = arrays["image"].shape[2] + -arrays["image"].shape[2] % LANES
    return {
        "covered": integers(tiles + 1),
        "black_weight": floats(tiles),
        "cell_starts": integers(RUN, LANES),
        "places": floats(RUN, 3, LANES),
        "samples": floats(RUN, arrays["cells"].shape[-2], 3, LANES),
    }


def _forward(arrays: Arrays) -> Arrays:
    batch, channels, tiles, _ = arrays["image"].shape
    sums = channels + len(arrays["background_logit"])
    return kernel_call(
        kernels.mixture_forward,
        tasks=batch,
        inputs=arrays,
        outputs={"log_prob": floats(batch), "log_sums": floats(batch, tiles, sums, LANES)},
        scratch=_scratch(arrays) | {"running": floats(tiles, sums, 2, LANES)},
    )


def _backward(arrays: Arrays, wanted: Specs) -> Arrays:
    batch, _, tiles, _ = arrays["image"].shape
    tasks = min(batch, 2 * reduction_tasks(batch))  # Short tasks leave no thread waiting long.
    shared = ("cells", "background", "background_logit", "precision", "logit_gain")
    scratch = _scratch(arrays)
    scratch["d_black_weight"] = scratch["black_weight"]
    scratch["black_shares"] = floats(tiles, arrays["image"].shape[1], LANES)
    return kernel_call(
        kernels.mixture_backward,
        tasks=tasks,
        inputs=arrays,
        outputs=wanted,
        summed=[f"d_{name}" for name in shared],
        scratch=scratch,
    )
