"""Kernels in a small vector language, which llvmlite compiles for the host."""
