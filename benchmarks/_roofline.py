"""What one device can do at best, measured."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp


def seconds_of(program: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(program(*arguments))
    return time.perf_counter() - start


@dataclasses.dataclass(frozen=True)
class Roofline:
    flops_per_second: float
    bytes_per_second: float

    @classmethod
    def measure(cls, dtype: str = "float32") -> Self:
        """The best of several large matrix products, and of several passes over a large array."""
        side, values = (1536, 2**25) if jax.default_backend() == "cpu" else (8192, 2**28)
        product = jax.jit(lambda x: jnp.matmul(x, x, precision=jax.lax.Precision.HIGHEST))
        matrix, vector = jnp.ones((side, side), dtype), jnp.ones(values)
        rate = 2 * side**3 / min(seconds_of(product, matrix) for _ in range(6))

        increment, passes = jax.jit(lambda x: x + 1, donate_argnums=0), []
        for _ in range(6):
            start = time.perf_counter()
            vector = increment(vector).block_until_ready()
            passes.append(time.perf_counter() - start)
        return cls(rate, 2 * vector.nbytes / min(passes))

    def floor_seconds(self, flops: float, moved_bytes: float) -> float:
        return max(flops / self.flops_per_second, moved_bytes / self.bytes_per_second)
