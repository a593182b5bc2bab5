"""GPU kernels written in CUDA C++, compiled by NVRTC and launched by XLA without Python.

`call` turns a kernel into a JAX operation, and `program` writes its whole source, which starts
with `prelude.cuh`. `nvrtc` compiles that and `driver` loads it; or `interpreter` stands in for
both, on a CPU. Either way `launch.ll` starts it.
"""
