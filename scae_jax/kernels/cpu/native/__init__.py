"""Native code that XLA calls without Python, and the CPU kernels' language.

`handler.ll`, `header`, `runtime` and `primitive` serve CPU and GPU kernels alike. `language` is
what CPU kernels are written in, `call` turns one into a JAX operation, and `threads.ll` spreads
its tasks over XLA's threads.
"""
