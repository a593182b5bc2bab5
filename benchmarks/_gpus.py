"""NVIDIA GPUs, described so that XLA's GPU compiler can run on a machine that has none."""

import dataclasses
from typing import Any

import jax
from jax.experimental import topologies


@dataclasses.dataclass(frozen=True)
class Gpu:
    """As NVIDIA publishes it. Threads, shared memory and lanes are of one multiprocessor."""

    name: str
    architecture: int
    multiprocessors: int
    threads: int
    shared_kib: int
    float32_lanes: int
    gigahertz: float
    bytes_per_second: int
    cache_mib: int
    memory_gib: int

    @property
    def flops_per_second(self) -> float:
        """In float32, without tensor cores."""
        return 2e9 * self.gigahertz * self.float32_lanes * self.multiprocessors

    @property
    def reserved_kib(self) -> int:
        """The shared memory that the system takes for each block."""
        return int(self.architecture >= 80)

    def described_devices(self, count: int = 1) -> list[Any]:
        """Devices of one host that programs can be compiled for, but not run on."""
        jax.devices()  # Plugins are found when the backends start.
        found = topologies.get_topology_desc(
            platform="cuda", target_config=self._target_config(), topology=f"1x1x{count}"
        )
        return list(found.devices)

    def _target_config(self) -> str:
        """XLA's `GpuTargetConfigProto`, as text."""
        major, minor = divmod(self.architecture, 10)
        features = "feature_extension: ACCELERATED_FEATURES" if major >= 9 else ""
        return f"""
        platform_name: "CUDA"  device_description_str: "{self.name}"
        dnn_version_info {{ major: 9 minor: 12 }}
        gpu_device_info {{
          name: "{self.name}"
          cuda_compute_capability {{ major: {major} minor: {minor} {features} }}
          core_count: {self.multiprocessors}  fpus_per_core: {self.float32_lanes}
          clock_rate_ghz: {self.gigahertz}
          threads_per_warp: 32  threads_per_block_limit: 1024
          threads_per_core_limit: {self.threads}
          thread_dim_limit_x: 1024  thread_dim_limit_y: 1024  thread_dim_limit_z: 64
          block_dim_limit_x: {2**31 - 1}  block_dim_limit_y: 65535  block_dim_limit_z: 65535
          registers_per_core_limit: 65536  registers_per_block_limit: 65536
          shared_memory_per_block: {48 << 10}  shared_memory_per_core: {self.shared_kib << 10}
          shared_memory_per_block_optin: {self.shared_kib - self.reserved_kib << 10}
          memory_bandwidth: {self.bytes_per_second}  l2_cache_size: {self.cache_mib << 20}
          device_memory_size: {self.memory_gib << 30}
          driver_version: "13.0.0"  runtime_version: "13.0.0"  dnn_version: "9.12.0"
        }}"""


GPUS = {
    "t4": Gpu("Tesla T4", 75, 40, 1024, 64, 64, 1.59, 320 * 10**9, 4, 14),
    "a100": Gpu("NVIDIA A100-SXM4-40GB", 80, 108, 2048, 164, 64, 1.41, 1555 * 10**9, 40, 39),
    "h100": Gpu("NVIDIA H100 80GB HBM3", 90, 132, 2048, 228, 128, 1.98, 3352 * 10**9, 50, 79),
}
