"""One launch of a kernel, and the CUDA source that is written for it."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from scae_jax.kernels.cpu.native import runtime
from scae_jax.kernels.passes import Spec

WARP = 32
THREADS = 128  # Of every block.
_TYPES = {np.dtype(np.float32): "float", np.dtype(np.int32): "int"}


@dataclasses.dataclass(frozen=True)
class Kernel:
    """CUDA source that defines `DEVICE void kernel(const Refs& refs)`."""

    name: str
    source: str = dataclasses.field(repr=False)

    @classmethod
    def read(cls, package: str | None, name: str, *headers: str) -> "Kernel":
        """From `<name>.cu` in the package, after the headers there that it needs."""
        files = [*headers, f"{name}.cu"]
        return cls(name, "".join(_with_line_numbers(package, file) for file in files))


@dataclasses.dataclass(frozen=True)
class Launch:
    kernel: Kernel
    options: tuple[tuple[str, int], ...]
    blocks: int
    inputs: tuple[tuple[str, int | None], ...]  # Each name, and the length if it is a list's.
    outputs: tuple[tuple[str, Spec], ...]
    interpret: bool

    def source(self, buffers: Sequence[Spec]) -> str:
        """The whole program, for inputs and outputs of these shapes."""
        members, remaining = [], list(buffers)
        for name, length in self.inputs:
            specs = [remaining.pop(0) for _ in range(length or 1)]
            if len(set(specs)) > 1:
                raise ValueError(f"The arrays of {name} differ in shape or type: {specs}.")
            members.append(_member(name + (f"[{length}]" if length else ""), specs[0], "const "))
        members += [_member(name, spec, "") for name, spec in self.outputs]
        return "\n".join(
            [
                f"constexpr int THREADS = {THREADS};",
                _with_line_numbers(__package__, "prelude.cuh"),
                *(f"#define {name.upper()} {int(value)}" for name, value in self.options),
                "struct Refs {",
                *members,
                "};",
                self.kernel.source,
                # nvrtc.py chooses how many blocks must fit a multiprocessor's registers.
                'extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)',
                f"{self.kernel.name}(const Refs refs) {{ kernel(refs); }}",
            ]
        )


def _member(name: str, spec: Spec, qualifier: str) -> str:
    if math.prod(spec.shape) >= 2**31:
        raise ValueError(
            f"The GPU kernels cannot index {name}, of shape {list(spec.shape)}. "
            "Use a smaller batch, or the xla implementation."
        )
    parameters = ", ".join([qualifier + _TYPES[spec.dtype], *map(str, spec.shape)])
    return f"  Array<{parameters}> {name};"


def _with_line_numbers(package: str | None, file: str) -> str:
    return f'#line 1 "{file}"\n{runtime.read(package, file)}'
