"""CUDA C++ kernels, which NVRTC compiles for their sizes."""
