"""Takes the GPU's path, NVRTC and NVIDIA's bindings included, to a fake driver."""

import numpy as np

from scae_jax.kernels.cuda.runtime import call, driver, interpreter
from scae_jax.kernels.cuda.runtime.program import Kernel

if __name__ == "__main__":
    interpreter.load = lambda name, source: driver.load(name, source, 90)
    kernel = Kernel("twice", "DEVICE void kernel(const Refs& refs) { refs.y(0) = 2 * refs.x(0); }")
    for blocks in (3, 4):
        arrays = {"inputs": {"x": np.float32([21])}, "outputs": {"y": (1,)}}
        try:
            print("result", call.cuda_call(kernel, blocks=blocks, interpret=True, **arrays)["y"][0])
        except Exception as error:
            print(error)
