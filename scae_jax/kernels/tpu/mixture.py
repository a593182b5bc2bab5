"""The template mixture with Pallas kernels for TPUs. They leave the background to XLA."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.passes import Arrays, from_passes
from scae_jax.kernels.scene import Scene, pixel_centres
from scae_jax.kernels.tpu import mixture_kernels as kernels
from scae_jax.kernels.tpu.pallas import Along, launch, pad_to, padded
from scae_jax.kernels.xla.mixture import add_background

_TILE = 256
_SMALLEST_SIDE = 16  # Of a template, as the matrix unit gets it.


def log_prob(
    image: Float[Array, "B H W C"], scene: Scene, sigma: Array, *, interpret: bool
) -> Float[Array, " B"]:
    (batch, height, width, channels), tile = image.shape, _TILE

    def in_tiles(rows: Float[Array, "*batch R N"]) -> Float[Array, "*batch T R 1 tile"]:
        rows = pad_to(rows, -(-height * width // tile) * tile)
        return jnp.moveaxis(rows.reshape(*rows.shape[:-1], -1, 1, tile), -3, -4)

    def per_part(value: Array) -> Array:
        return jnp.broadcast_to(value, (*scene.log_presence.shape, 1))

    pixels = image.reshape(batch, height * width, channels).transpose(0, 2, 1)
    gain = jnp.float32(0) if scene.temperature is None else 1 / scene.temperature
    sides = (max(_SMALLEST_SIDE, padded(side)) for side in scene.planes.shape[1:3])
    numbers = [scene.to_template.reshape(batch, -1, 6), scene.log_presence[..., None]]
    learned = {
        "image": in_tiles(pixels),
        "planes": pad_to(scene.planes.transpose(0, 3, 1, 2), *sides),
        "numbers": jnp.concatenate(
            [*numbers, per_part(sigma**-2), per_part(gain), scene.color], -1
        ),
    }
    x, y = (in_tiles(jnp.reshape(axis, (1, -1)))[:, 0] for axis in pixel_centres(height, width))
    sums = (
        tiled.swapaxes(1, 2).reshape(batch, tiled.shape[2], -1)[..., : height * width]
        for tiled in _log_sums(interpret, learned, {"x": x, "y": y})
    )
    return add_background(pixels, scene, sigma, *sums)


def _forward(interpret: bool, learned: Arrays, grid: Arrays) -> tuple[tuple[Array, Array], Arrays]:
    shape, (batch, tiles, channels, _, tile) = learned["image"].shape, learned["image"].shape
    groups = channels if learned["planes"].shape[1] == channels else 1
    own = Along(0), Along(1)
    axes = {"image": own, "planes": (), "numbers": own[:1], "x": own[1:], "y": own[1:]}
    results = launch(
        kernels.mixture_forward,
        (batch, tiles),
        {name: (array, axes[name]) for name, array in (learned | grid).items()},
        {
            "joint": (shape, own),
            "mean_error": (shape, own),
            "normaliser": ((batch, tiles, groups, 1, tile), own),
        },
        interpret=interpret,
        scalars=["numbers"],
    )
    return (results["joint"], results["normaliser"]), learned | grid | results


def _backward(
    interpret: bool, saved: Arrays, cotangents: tuple[Array, Array]
) -> tuple[Arrays, None]:
    numbers, planes = saved["numbers"], saved["planes"]
    per_image = {name: saved[name] for name in ("image", "joint", "normaliser")}
    per_image["d_joint"], per_image["d_normaliser"] = cotangents
    own = Along(0), Along(1)
    results = launch(
        kernels.mixture_backward,
        numbers.shape[:2],
        {name: (array, [Along(0)]) for name, array in per_image.items()}
        | {name: (saved[name], ()) for name in "xy"}
        | {"planes": (planes, [Along(1)]), "numbers": (numbers[:, :, None], own)},
        {
            "d_planes": ((len(numbers), *planes.shape), own),
            "d_numbers": ((*numbers.shape, 1, 1), own),
        },
        interpret=interpret,
        scalars=["numbers"],
    )
    return {
        "image": -cotangents[0] * saved["mean_error"] * numbers[0, 0, kernels.PRECISION],
        "planes": results["d_planes"].sum(axis=0),
        "numbers": results["d_numbers"][..., 0, 0],
    }, None


_log_sums = from_passes(_forward, _backward, 0)
