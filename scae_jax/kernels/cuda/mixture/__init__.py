"""The template mixture on NVIDIA GPUs: one CUDA kernel each way, and no warped templates."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax._numerics import HALF_LOG_TWO_PI
from scae_jax.kernels.cuda.runtime.call import cuda_call, divide_up
from scae_jax.kernels.cuda.runtime.program import THREADS, Kernel
from scae_jax.kernels.passes import Arrays, from_passes
from scae_jax.kernels.scene import Scene, pixel_centres

_FORWARD, _BACKWARD = (
    Kernel.read(__package__, name, "parts.cuh") for name in ("mixture_forward", "mixture_backward")
)


def log_prob(
    image: Float[Array, "B H W C"], scene: Scene, sigma: Array, *, interpret: bool
) -> Float[Array, " B"]:
    gain = jnp.float32(0) if scene.temperature is None else 1 / scene.temperature
    arrays = {
        "image": image,
        "planes": scene.planes,
        "to_template": scene.to_template.reshape(len(image), -1, 6),
        "log_presence": scene.log_presence,
        "color": scene.color,
        # In the order of `Common` in parts.cuh.
        "common": jnp.hstack([sigma**-2, gain, scene.background, scene.background_logit]),
    }
    return _mixture(interpret, arrays) - image[0].size * (jnp.log(sigma) + HALF_LOG_TWO_PI)


def _call(kernel: Kernel, interpret: bool, arrays: Arrays, **launch: Any) -> Arrays:
    _, height, width, channels = arrays["image"].shape
    parts, rows, columns, planes = arrays["planes"].shape
    x, y = pixel_centres(height, width)
    return cuda_call(
        kernel,
        inputs=arrays | {"x": jnp.asarray(x[0]), "y": jnp.asarray(y[:, 0])},
        interpret=interpret,
        HEIGHT=height,
        WIDTH=width,
        CHANNELS=channels,
        PARTS=parts,
        ROWS=rows,
        COLUMNS=columns,
        PLANES=planes,
        **launch,
    )


def _forward(interpret: bool, arrays: Arrays) -> tuple[Array, tuple[Arrays, Array]]:
    batch, height, width, _ = shape = arrays["image"].shape
    tiles, sums = divide_up(height * width, THREADS), len(arrays["common"]) - 2
    outputs = {
        "log_prob": (batch, tiles),
        "log_sums": (batch, sums, height * width),
        "d_image": shape,
    }
    found = _call(_FORWARD, interpret, arrays, blocks=batch * tiles, outputs=outputs)
    saved = arrays | {"log_sums": found["log_sums"]}
    return found["log_prob"].sum(axis=1), (saved, found["d_image"])


def _backward(interpret: bool, saved: tuple[Arrays, Array], cotangent: Array) -> tuple[Arrays]:
    arrays, d_image = saved
    batch, parts = arrays["log_presence"].shape
    per_part = ("to_template", "log_presence", "color")
    outputs = {f"d_{name}": arrays[name].shape for name in per_part} | {
        "d_planes": (batch, *arrays["planes"].shape),
        "d_common": (batch, parts + 1, *arrays["common"].shape),
    }
    inputs = arrays | {"cotangent": cotangent}
    found = _call(_BACKWARD, interpret, inputs, blocks=batch * (parts + 1), outputs=outputs)
    summed = {
        "image": cotangent[:, None, None, None] * d_image,
        "planes": found["d_planes"].sum(axis=0),
        "common": found["d_common"].sum(axis=(0, 1)),
    }
    return (summed | {name: found[f"d_{name}"] for name in per_part},)


_mixture = from_passes(_forward, _backward, 0)
