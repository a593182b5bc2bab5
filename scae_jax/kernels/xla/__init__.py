"""Plain JAX, laid out for accelerators."""
