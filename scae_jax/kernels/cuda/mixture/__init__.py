"""The template mixture on NVIDIA GPUs: one CUDA kernel each way, and no warped templates."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from scae_jax.kernels.cuda.runtime.call import cuda_call, divide_up
from scae_jax.kernels.cuda.runtime.program import THREADS, Kernel
from scae_jax.kernels.numerics import HALF_LOG_TWO_PI
from scae_jax.kernels.passes import Arrays, Specs, through_kernels
from scae_jax.kernels.scene import Scene, pixel_centres
from scae_jax.kernels.shapes import check_shapes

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
    kept = "log_sums", "d_image"
    found = through_kernels(_forward, _backward, arrays, {}, kept, interpret=interpret)
    return found["log_prob"] - image[0].size * (jnp.log(sigma) + HALF_LOG_TWO_PI)


def _call(kernel: Kernel, arrays: Arrays, **launch: Any) -> Arrays:
    launch |= check_shapes(
        image=(arrays["image"], "EXAMPLES HEIGHT WIDTH CHANNELS"),
        planes=(arrays["planes"], "PARTS ROWS COLUMNS PLANES"),
    )
    x, y = pixel_centres(launch["HEIGHT"], launch["WIDTH"])
    inputs = arrays | {"x": jnp.asarray(x[0]), "y": jnp.asarray(y[:, 0])}
    return cuda_call(kernel, inputs=inputs, **launch)


def _forward(arrays: Arrays, interpret: bool) -> Arrays:
    batch, height, width, _ = shape = arrays["image"].shape
    tiles, sums = divide_up(height * width, THREADS), len(arrays["common"]) - 2
    outputs = {
        "log_prob": (batch, tiles),
        "log_sums": (batch, sums, height * width),
        "d_image": shape,
    }
    found = _call(_FORWARD, arrays, blocks=batch * tiles, outputs=outputs, interpret=interpret)
    return found | {"log_prob": found["log_prob"].sum(axis=1)}


def _backward(arrays: Arrays, wanted: Specs, interpret: bool) -> Arrays:
    (batch, parts), d_image = arrays["log_presence"].shape, arrays.pop("d_image")
    outputs = {name: wanted[name].shape for name in ("d_to_template", "d_log_presence", "d_color")}
    outputs["d_planes"] = (batch, *arrays["planes"].shape)
    outputs["d_common"] = (batch, parts + 1, *arrays["common"].shape)
    blocks = batch * (parts + 1)
    found = _call(_BACKWARD, arrays, blocks=blocks, outputs=outputs, interpret=interpret)
    return found | {
        "d_image": arrays["d_log_prob"][:, None, None, None] * d_image,
        "d_planes": found["d_planes"].sum(axis=0),
        "d_common": found["d_common"].sum(axis=(0, 1)),
    }
