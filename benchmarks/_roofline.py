"""A time that no implementation can beat: the least work, at a device's highest rated speed.

Nothing here is measured, since a measured rate is only one that has been reached.
"""

import dataclasses
import math
import re
from typing import Any, Self

from scae_jax.kernels.cpu.native.call import usable_cores

# Of the fastest variant: TFLOP/s in float32 and on 16-bit matrices, TB/s, and MB on the chip.
# A TPU's first and last figures are generous estimates. The first name that matches counts.
_ACCELERATORS = {
    "T4": (8.2, 66, 0.32, 20),
    "V100": (16.4, 131, 1.14, 40),
    "L4": (30.3, 122, 0.3, 80),
    "A100": (19.5, 312, 2.04, 100),
    "H100": (67, 1071, 3.94, 130),
    "H200": (67, 1071, 4.82, 130),
    "B200": (80, 2500, 8.0, 260),
    "TPU v4": (10, 275, 1.23, 200),
    "TPU v5 lite": (10, 197, 0.86, 200),
    "TPU v5": (20, 459, 2.77, 200),
    "TPU v6 lite": (20, 918, 1.64, 200),
}
# Products of 16-bit matrices that one product of this precision takes, at best.
_PASSES = {"bfloat16": 1, "tf32": 2, "float32": 3}

# A virtual machine does not tell how high its clock may go, so this is the highest that is sold.
_CPU_HERTZ = 6.2e9
# A core's FLOPs a cycle, in float32 and in further units for 16 bits. The first match counts.
_X86_CORES = {
    "amx-bf16": (64, 1024),
    "avx512bf16": (64, 128),
    "avx512f": (64, 0),
    "sse2": (32, 0),
}


@dataclasses.dataclass(frozen=True)
class Roofline:
    flops_per_second: float
    bytes_per_second: float = math.inf
    cache_bytes: float = 0  # These may stay on the chip from one call to the next.

    @classmethod
    def of(cls, device: Any, precision: str = "float32") -> Self | None:
        """None for a device whose ratings are not known."""
        if device.platform == "cpu":  # Its memory's speed is not known, so only arithmetic binds.
            from llvmlite import binding as llvm  # Large, and accelerators never need it.

            features = llvm.get_host_cpu_features()
            for feature, (vectors, matrices) in _X86_CORES.items():
                if features.get(feature):
                    return cls(
                        (vectors + matrices / _PASSES[precision]) * _CPU_HERTZ * usable_cores()
                    )
        for name, (vector_rate, matrix_rate, bandwidth, cache) in _ACCELERATORS.items():
            if re.search(rf"\b{name}\b", device.device_kind):
                rate = vector_rate + matrix_rate / _PASSES[precision]
                return cls(rate * 1e12, bandwidth * 1e12, cache * 1e6)
        return None

    def floor_seconds(self, product_flops: float, values: int) -> float:
        """Each of the float32 `values` is read, and takes part in an operation."""
        arithmetic = max(product_flops, values) / self.flops_per_second
        moved_bytes = 4 * values - self.cache_bytes
        return max(arithmetic, moved_bytes / self.bytes_per_second)
