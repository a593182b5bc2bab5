"""The least time that a CUDA kernel can take on a GPU, read from its machine code."""

import dataclasses
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks._gpus import Gpu
from benchmarks._sass import Listing
from scae_jax import InputError
from scae_jax.kernels.cuda.runtime import nvrtc
from scae_jax.kernels.cuda.runtime.call import divide_up
from scae_jax.kernels.cuda.runtime.program import THREADS, WARP

_SCHEDULERS = 4  # Of a multiprocessor. Each issues one instruction of one warp in a cycle.
_FOLLOWED = 8  # Warps, from all over the grid.


@dataclasses.dataclass(frozen=True)
class Resources:
    registers: int  # Of a thread.
    spilled_bytes: int  # Of a thread, with any arrays that could not stay in registers.
    shared_bytes: int  # Of a block.


def resources_of(source: str, architecture: int) -> Resources:
    log = nvrtc.compile_to_fit(source, architecture)[1]
    found = [
        max(map(int, re.findall(rf"(\d+) {what}", log)), default=0)
        for what in ("registers", "bytes stack frame", "bytes smem")
    ]
    if not found[0]:
        raise RuntimeError(f"NVRTC gave no account of a kernel for sm_{architecture}:\n{log}")
    return Resources(*found)


def resident_blocks(resources: Resources, gpu: Gpu) -> int:
    """How many fit a multiprocessor at once."""
    by_registers = 2**16 // (THREADS * 8 * divide_up(resources.registers, 8))
    shared_bytes = resources.shared_bytes + (gpu.reserved_kib << 10)
    return min(by_registers, (gpu.shared_kib << 10) // max(1, shared_bytes), gpu.threads // THREADS)


def floor(source: str, blocks: int, resources: Resources, gpu: Gpu) -> dict[str, Any]:
    """It is the time that the busiest multiprocessor needs to issue, if it never waits."""
    listing, warps = Listing(_disassemble(source, gpu.architecture)), THREADS // WARP
    counts = [
        listing.follow((2 * i + 1) * blocks // (2 * _FOLLOWED), i % warps * WARP)
        for i in range(_FOLLOWED)
    ]
    float32_cycles = _SCHEDULERS * WARP // gpu.float32_lanes
    cycles = statistics.mean(max(x.instructions, x.float32 * float32_cycles) for x in counts)
    turns = divide_up(blocks, gpu.multiprocessors) * warps / _SCHEDULERS
    resident = resident_blocks(resources, gpu)
    return {
        "warp_instructions": blocks * warps * statistics.mean(x.instructions for x in counts),
        "depends_on_data": any(x.depends_on_data for x in counts),
        "warps": resident * warps,
        "waves": blocks / (resident * gpu.multiprocessors),
        "floor_seconds": turns * cycles / (gpu.gigahertz * 1e9),
    }


def _disassemble(source: str, architecture: int) -> str:
    from cuda.pathfinder import find_nvidia_binary_utility

    if not (tool := find_nvidia_binary_utility("nvdisasm")):
        raise InputError('nvdisasm is missing. In a checkout: pip install -e ".[cuda-compilers]"')
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(nvrtc.machine_code(source, architecture))
        return subprocess.check_output([tool, "--print-code", path], text=True)
