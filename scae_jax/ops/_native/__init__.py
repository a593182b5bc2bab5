"""CPU kernels written in Python, compiled by LLVM and called by XLA without Python.

`language` is what kernels are written in, `call` turns one into a JAX operation, and
`runtime` compiles it and spreads its tasks over XLA's threads.
"""
